//! Finds out whether timers would harm this process, or mislead the recorder.

use std::arch::global_asm;
use std::fs;
use std::path::Path;

use jitperf_sampler::timer::{Confinement, TimerSettings};

use crate::sys::LoadedLibrary;

/// Under a smaller limit on the address space, the mailbox and the signal stacks might crowd the program out.
const LEAST_ADDRESS_SPACE: u64 = 2 << 30;

// The loader fills this word in if some file of the program exports the symbol, as every sanitizer's runtime does.
global_asm!(
    ".weak __sanitizer_set_report_path
    .pushsection .data.rel.ro.jitperf_sanitizer, \"aw\"
    .balign 8
    .globl jitperf_sanitizer; .hidden jitperf_sanitizer
    jitperf_sanitizer: .dc.a __sanitizer_set_report_path
    .popsection"
);

unsafe extern "C" {
    safe static jitperf_sanitizer: usize;
}

/// The end of a sentence that says why the process must not get timers, if it must not.
pub(super) fn obstacle(settings: &TimerSettings) -> Option<&'static str> {
    // A sanitizer delays signals, and takes each thread's signal stack for its own.
    if jitperf_sanitizer != 0 {
        return Some("the program has a sanitizer");
    }
    if LoadedLibrary::program().symbol(c"pthread_create").is_some() {
        return Some("the program's threads do not start through this library");
    }
    if address_space_limit() < LEAST_ADDRESS_SPACE {
        return Some("its address space is limited");
    }
    let own_folder = fs::read_link("/proc/self").unwrap_or_default();
    if own_folder != Path::new(&std::process::id().to_string()) {
        return Some("/proc is not that of its pid namespace");
    }
    let confinement = Confinement::parse(&fs::read("/proc/self/status").unwrap_or_default());
    if confinement.is_traced {
        return Some("it is traced");
    }
    if confinement.seccomp_filters > settings.seccomp_filters {
        return Some("it has a seccomp filter of its own");
    }
    None
}

fn address_space_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit64(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur
}
