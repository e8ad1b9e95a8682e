//! Which process this is, its limits, its environment and its end.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use memmap2::{MmapMut, MmapOptions};

use super::Slot;

/// Differs between a process and each of its ancestors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u32);

/// Notices every fork, also one that runs no `pthread_atfork` handler, and takes no system call to do so.
#[inline]
pub(crate) fn process() -> Process {
    static PAGE: Slot<Option<MmapMut>> = Slot::new();
    static GENERATIONS: AtomicU32 = AtomicU32::new(0);

    let page = PAGE
        .get()
        .unwrap_or_else(|| PAGE.replace(None, page_wiped_on_fork()).unwrap_or_else(|earlier| earlier));
    let Some(page) = page else { return Process(std::process::id()) };
    // SAFETY: the page is aligned, is never unmapped, and is used as nothing else.
    let generation = unsafe { AtomicU32::from_ptr(page.as_ptr().cast_mut().cast()) };
    if generation.load(Relaxed) == 0 {
        let _another_thread_did =
            generation.compare_exchange(0, GENERATIONS.fetch_add(1, Relaxed) + 1, Relaxed, Relaxed);
    }
    Process(generation.load(Relaxed))
}

#[cold]
fn page_wiped_on_fork() -> Option<MmapMut> {
    const NONSENSE: i32 = -1;
    let mut page = MmapOptions::new().len(size_of::<AtomicU32>()).map_anon().ok()?;
    let start = page.as_mut_ptr().cast();
    // SAFETY: the page is ours, and holds nothing yet.
    let accepts = |advice| unsafe { libc::madvise(start, 1, advice) } == 0;
    // qemu-user accepts any advice, and follows none.
    (accepts(libc::MADV_WIPEONFORK) && !accepts(NONSENSE)).then_some(page)
}

pub(super) fn thread_id() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Whether this process runs on its parent's memory.
#[cold]
pub(crate) fn is_vfork_child() -> bool {
    const KCMP_VM: usize = 1;
    let mut clock = 0;
    // SAFETY: the thread is alive, and the pointer is valid for the call.
    unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
    // A clock's id holds the thread id that libc remembers, which only `vfork` and raw forks leave stale.
    // Ordinary threads thus never come to `kcmp`, which sandboxes dislike.
    let remembered = !(clock >> 3) as u32;
    // SAFETY: the calls take no pointer.
    remembered != thread_id()
        && unsafe { libc::syscall(libc::SYS_kcmp, libc::getpid(), remembered, KCMP_VM, 0, 0) } == 0
}

/// Nanoseconds of `CLOCK_MONOTONIC`, the clock of `perf record -k 1`.
#[inline]
pub(crate) fn monotonic_time() -> u64 {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    let time = unsafe {
        libc::clock_gettime(libc::CLOCK_MONOTONIC, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// An environment variable that is not empty. Whoever starts a privileged program must not steer its files.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    let name = CString::new(name).ok()?;
    // SAFETY: `getenv` gives null or a string, which is copied at once. Unlike `std::env` it takes no lock
    // that a fork could find held.
    let value = unsafe {
        let value = libc::getenv(name.as_ptr());
        if value.is_null() || libc::getauxval(libc::AT_SECURE) != 0 {
            return None;
        }
        CStr::from_ptr(value)
    };
    (!value.is_empty()).then(|| OsStr::from_bytes(value.to_bytes()).to_owned())
}

/// About where the main program starts: the address of its headers.
pub(crate) fn program_start() -> u64 {
    // SAFETY: the call takes no pointer.
    (unsafe { libc::getauxval(libc::AT_PHDR) }) as usize as u64
}

pub(super) fn file_size_limit() -> u64 {
    limit(libc::RLIMIT_FSIZE as _)
}

pub(crate) fn address_space_limit() -> u64 {
    limit(libc::RLIMIT_AS as _)
}

fn limit(resource: u8) -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit64(resource.into(), &mut limit) };
    limit.rlim_cur
}

static EXIT_HOOK: Slot<fn()> = Slot::new();

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn run_exit_hook() {
        if let Some(hook) = EXIT_HOOK.get() {
            hook();
        }
    }
    run_exit_hook
};

/// Sets the one function to run when the process exits or this library is unloaded. Unlike `atexit`, this
/// takes none of libc's locks, and the function runs after the host's own handlers.
pub(crate) fn at_exit(hook: fn()) {
    // SAFETY: it reads a static. Without a use, a linker may leave the destructor in the static library.
    unsafe { ptr::read_volatile(&raw const DESTRUCTOR) };
    let _set_already = EXIT_HOOK.replace(None, hook);
}
