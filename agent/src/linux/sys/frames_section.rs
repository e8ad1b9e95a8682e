//! The section through which a profiler finds a VM's declaration.

use std::ffi::c_void;
use std::mem;
use std::sync::atomic::AtomicU64;

use jitperf_declaration::published::OBSERVER;

#[repr(C)]
pub(crate) struct FramesSection {
    pub(crate) declaration: AtomicU64,
    pub(crate) first_block: AtomicU64,
}

/// The attribute cannot take the constant `published::SECTION`. A program that declares nothing is linked without this.
#[unsafe(link_section = ".jitperf_frames")]
pub(crate) static FRAMES_SECTION: FramesSection =
    FramesSection { declaration: AtomicU64::new(0), first_block: AtomicU64::new(0) };

/// Has the preload library of `jitperf record` read the declared frames at each sample, if that library is there.
pub(crate) fn tell_preload_library() {
    type Observer = extern "C" fn(*const FramesSection);
    // SAFETY: the name is a string, and the symbol has this type in every release.
    let observer = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, OBSERVER.as_ptr());
        mem::transmute::<*mut c_void, Option<Observer>>(symbol)
    };
    match observer {
        Some(observer) => observer(&FRAMES_SECTION),
        // SAFETY: the call takes no argument. The host must not take the failure for one of its own.
        None => _ = unsafe { libc::dlerror() },
    }
}

pub(crate) fn pthread_self() -> u64 {
    // SAFETY: the call takes no argument.
    (unsafe { libc::pthread_self() }) as usize as u64
}
