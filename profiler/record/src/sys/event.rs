use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use perf_event_open_sys::bindings::{PERF_ATTR_SIZE_VER3, PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

/// In place of a thread's id, this stands for the calling thread.
pub(crate) const OWN_THREAD: u32 = 0;

/// The attributes with which an event is opened.
#[derive(Clone, Copy)]
pub(crate) struct Attributes(pub(crate) perf_event_attr);

impl Attributes {
    /// The oldest size that has every field we set. Old kernels and old perfs refuse larger ones.
    const SIZE: u32 = PERF_ATTR_SIZE_VER3;

    pub(crate) fn new() -> Self {
        Self(perf_event_attr { size: Self::SIZE, ..Default::default() })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the struct is larger than `SIZE`, starts zeroed, and has no padding.
        unsafe { std::slice::from_raw_parts((&raw const self.0).cast(), Self::SIZE as usize) }
    }
}

/// An open event, for one thread and its descendants on one CPU.
pub(crate) struct PerfEvent(File);

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl PerfEvent {
    pub(crate) fn open(attributes: Attributes, thread: u32, cpu: u32) -> io::Result<Self> {
        Self::open_in_group(None, attributes, thread, cpu)
    }

    /// An event that starts and stops together with `leader`.
    pub(crate) fn open_in_group(
        leader: Option<&Self>,
        mut attributes: Attributes,
        thread: u32,
        cpu: u32,
    ) -> io::Result<Self> {
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let flags = PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are valid for the size that they state.
        let fd =
            checked(unsafe { perf_event_open(&mut attributes.0, thread as i32, cpu as i32, leader, flags) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }

    pub(crate) fn enable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::ENABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    pub(crate) fn disable(&self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::DISABLE(self.0.as_raw_fd(), 0) }).map(drop)
    }

    /// Sends this event's records to the ring of `owner`.
    pub(crate) fn write_to(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        checked(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) }).map(drop)
    }

    /// Makes each sample send `signal` to `thread`.
    pub(crate) fn signal(&self, thread: u32, signal: i32) -> io::Result<()> {
        const F_SETSIG: i32 = 10;
        const F_SETOWN_EX: i32 = 15;
        const F_OWNER_TID: i32 = 0;
        let (fd, owner) = (self.0.as_raw_fd(), [F_OWNER_TID, thread as i32]);
        // SAFETY: the one pointer is to the two integers of an `f_owner_ex`.
        unsafe {
            checked(libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()))?;
            checked(libc::fcntl(fd, F_SETSIG, signal))?;
            checked(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC)).map(drop)
        }
    }

    /// How many records found the ring full, if the event was opened with `PERF_FORMAT_LOST`.
    pub(crate) fn lost(&self) -> Option<u64> {
        let mut count_and_lost = [[0; 8]; 2];
        let size = (&self.0).read(count_and_lost.as_flattened_mut()).ok()?;
        let [_count, lost] = count_and_lost;
        if size == 16 { Some(u64::from_ne_bytes(lost)) } else { None }
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
