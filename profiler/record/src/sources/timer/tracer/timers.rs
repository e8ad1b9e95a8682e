//! Makes and deletes timers in another process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use jitperf_sampler::SIGNAL;
use jitperf_sampler::timer::{SIGNAL_VALUE, TimerSettings};
use jitperf_target::memory;
use jitperf_target::procfs::{self, MMPermissions, MMapPath};

use crate::clock;
use crate::sys::ptrace::{RemoteCalls, cpu};

/// The size of the page in which the calls find their arguments, and where each argument lies in it.
const SCRATCH_SIZE: u64 = 4096;
const EVENT_AT: u64 = 0;
const SCHEDULE_AT: u64 = 64;
const ID_AT: u64 = 96;

/// The means to make calls in one process.
pub(super) struct RemoteTimers {
    memory: File,
    call_site: u64,
    /// A page of our own. A goroutine's stack has no room to spare.
    scratch: Option<u64>,
    /// Whether the page may be the very page of the parent, as after `vfork`.
    is_page_inherited: bool,
}

/// A paused thread that has been borrowed. Dropping this releases the thread.
pub(super) struct BorrowedThread<'a> {
    calls: RemoteCalls<'a>,
    memory: &'a File,
    scratch: &'a mut Option<u64>,
    is_page_inherited: bool,
}

impl RemoteTimers {
    pub(super) fn of(pid: u32) -> io::Result<Self> {
        let memory = memory::open_for_writing(pid)?;
        let call_site = find_call_site(pid, &memory).ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { memory, call_site, scratch: None, is_page_inherited: false })
    }

    pub(super) fn in_child(&self, pid: u32) -> io::Result<Self> {
        Ok(Self { memory: memory::open_for_writing(pid)?, is_page_inherited: true, ..*self })
    }

    pub(super) fn has_page(&self) -> bool {
        self.scratch.is_some()
    }

    /// Call this if no more calls may be made.
    pub(super) fn abandon_page(&mut self) {
        self.scratch = None;
    }

    pub(super) fn borrow(&mut self, tid: u32) -> Option<BorrowedThread<'_>> {
        let calls = RemoteCalls::begin(tid, &self.memory, self.call_site)?;
        Some(BorrowedThread {
            calls,
            memory: &self.memory,
            scratch: &mut self.scratch,
            is_page_inherited: self.is_page_inherited,
        })
    }
}

impl BorrowedThread<'_> {
    /// Starts a timer for any thread of the process, given by its id in the process's namespace. Returns the timer's id.
    pub(super) fn start_timer(&mut self, own_tid: u32, settings: &TimerSettings) -> Option<u32> {
        let page = self.page()?;
        // A `sigevent` has the value, then the signal and the way to notify in one word, and then the thread.
        let notification =
            u64::from(SIGNAL.cast_unsigned()) | u64::from(libc::SIGEV_THREAD_ID.cast_unsigned()) << 32;
        self.write(page + EVENT_AT, &[SIGNAL_VALUE as u64, notification, own_tid.into()])?;
        self.write(page + SCHEDULE_AT, &settings.schedule(clock::now()))?;

        let clock = i64::from(settings.clock.id_for(own_tid)).cast_unsigned();
        self.calls.call(libc::SYS_timer_create, &[clock, page + EVENT_AT, page + ID_AT])?;
        let mut id = [0; 4];
        self.memory.read_exact_at(&mut id, page + ID_AT).ok()?;
        let id = u32::from_ne_bytes(id);
        self.calls.call(libc::SYS_timer_settime, &[id.into(), 0, page + SCHEDULE_AT, 0]);
        Some(id)
    }

    pub(super) fn delete_timer(&mut self, id: u32) {
        self.calls.call(libc::SYS_timer_delete, &[id.into()]);
    }

    pub(super) fn discard_tick(&mut self) {
        self.calls.discard_tick();
    }

    pub(super) fn unmap_page(&mut self) {
        if let Some(page) = self.scratch.take()
            && !self.is_page_inherited
        {
            self.calls.call(libc::SYS_munmap, &[page, SCRATCH_SIZE]);
        }
    }

    fn page(&mut self) -> Option<u64> {
        if self.scratch.is_none() {
            let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
            let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
            *self.scratch = self.calls.call(libc::SYS_mmap, &[0, SCRATCH_SIZE, access, flags, u64::MAX, 0]);
        }
        *self.scratch
    }

    fn write(&self, address: u64, words: &[u64]) -> Option<()> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        self.memory.write_all_at(&bytes, address).ok()
    }
}

/// The address of an instruction that makes a system call. The vDSO has one, and no program changes that.
pub(super) fn find_call_site(pid: u32, memory: &File) -> Option<u64> {
    const LARGEST_VDSO: u64 = 64 << 10;
    let mappings = procfs::mappings(pid).ok()?;
    let vdso = mappings
        .iter()
        .find(|map| map.pathname == MMapPath::Vdso && map.perms.contains(MMPermissions::EXECUTE))?;
    let (start, end) = vdso.address;
    let mut code = vec![0; (end - start).min(LARGEST_VDSO) as usize];
    memory.read_exact_at(&mut code, start).ok()?;
    Some(start + memchr::memmem::find(&code, cpu::CALL_INSTRUCTION)? as u64)
}
