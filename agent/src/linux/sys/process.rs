//! The process's clock, its limits and its end.

use std::mem::MaybeUninit;
use std::ptr;

use jitperf_guest::Slot;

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
