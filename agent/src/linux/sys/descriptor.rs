use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// An open file that the host may take away at any time: daemons close every descriptor, and use the numbers
/// again.
pub(crate) struct Descriptor {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl Descriptor {
    pub(crate) fn new(mut file: File) -> io::Result<Self> {
        // A host that has closed a standard stream may still print to it. A copy gets a number from 3 up.
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            file = file.try_clone()?;
        }
        Ok(Self { identity: identity(&file)?, file: ManuallyDrop::new(file) })
    }

    /// The file, if the number is still ours.
    pub(crate) fn get(&self) -> Option<&File> {
        identity(&self.file).is_ok_and(|now| now == self.identity).then_some(&self.file)
    }

    /// The file, for use straight after it was opened or checked.
    pub(crate) fn unchecked(&self) -> &File {
        &self.file
    }

    pub(crate) fn is_of_same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// Gives way to a descriptor of the same file that has been opened since this one was found to be lost. The
    /// two may have one number, so this one must not be closed.
    pub(crate) fn replace_lost(&mut self, new: Self) {
        std::mem::forget(std::mem::replace(self, new));
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// The file's device and inode.
fn identity(file: &File) -> io::Result<(u64, u64)> {
    /// `struct statx`, which libc does not have for every musl.
    #[repr(C)]
    struct Status {
        _before: [u64; 4],
        inode: u64,
        _between: [u64; 12],
        device: [u32; 2],
        _after: [u64; 14],
    }
    // Asking for no more matters: once its times have been read, a file's next write has to update them.
    const ONLY_THE_INODE: u32 = 0x100;
    let (fd, flags) = (file.as_raw_fd(), libc::AT_EMPTY_PATH);
    // SAFETY: zeros are a valid status, and the pointers are valid for the call.
    let (result, Status { inode, device: [major, minor], .. }) = unsafe {
        let mut status: Status = std::mem::zeroed();
        (libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), flags, ONLY_THE_INODE, &raw mut status), status)
    };
    if result == 0 {
        return Ok((libc::makedev(major, minor), inode));
    }
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}
