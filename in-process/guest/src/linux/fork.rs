//! Tells which process and thread this is.

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::errno::SavedErrno;
use crate::slot::Slot;

/// Differs between a process and each of its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(u32);

impl Process {
    /// A number below 2³¹ that does the same.
    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }
}

/// Notices every fork, also one that runs no `pthread_atfork` handler. Only its first call makes system calls.
#[inline]
pub fn process() -> Process {
    static PAGE: Slot<Option<&AtomicU32>> = Slot::new();
    static GENERATIONS: AtomicU32 = AtomicU32::new(0);

    let page = PAGE
        .get()
        .unwrap_or_else(|| PAGE.replace(None, page_wiped_on_fork()).unwrap_or_else(|earlier| earlier));
    let Some(generation) = page else { return Process(std::process::id()) };
    if generation.load(Relaxed) == 0 {
        let _another_thread_did =
            generation.compare_exchange(0, GENERATIONS.fetch_add(1, Relaxed) + 1, Relaxed, Relaxed);
    }
    Process(generation.load(Relaxed))
}

#[cold]
fn page_wiped_on_fork() -> Option<&'static AtomicU32> {
    const NONSENSE: i32 = -1;
    let _errno = SavedErrno::new();
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the page is new and aligned, is never unmapped, and is used as nothing else.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), size_of::<AtomicU32>(), access, flags, -1, 0);
        let accepts = |advice| libc::madvise(page, 1, advice) == 0;
        // qemu-user accepts any advice, and follows none.
        (page != libc::MAP_FAILED && accepts(libc::MADV_WIPEONFORK) && !accepts(NONSENSE))
            .then(|| AtomicU32::from_ptr(page.cast()))
    }
}

/// The kernel's number for this thread.
pub fn thread_id() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The number that libc remembers for a thread, unless that has ended.
///
/// # Safety
/// The thread must not have been joined, or have ended detached.
pub unsafe fn thread_id_of(thread: libc::pthread_t) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the caller's promise, and the pointer is valid for the call.
    let has_clock = unsafe { libc::pthread_getcpuclockid(thread, &mut clock) } == 0;
    // The id of a thread's clock holds the thread's.
    has_clock.then_some(!(clock >> 3) as u32)
}

/// Whether this process runs on its parent's memory.
#[cold]
pub fn is_vfork_child() -> bool {
    const KCMP_VM: usize = 1;
    // SAFETY: this thread is alive.
    let Some(remembered) = (unsafe { thread_id_of(libc::pthread_self()) }) else { return false };
    // Only `vfork` and raw forks leave libc's number stale. Ordinary threads thus never come to `kcmp`, which
    // sandboxes dislike.
    // SAFETY: the calls take no pointer.
    remembered != thread_id()
        && unsafe { libc::syscall(libc::SYS_kcmp, libc::getpid(), remembered, KCMP_VM, 0, 0) } == 0
}
