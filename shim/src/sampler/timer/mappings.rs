//! Sends the process's mappings just before some of them end, where the kernel does not report mappings.
//!
//! The recorder reads them from `/proc` a few milliseconds after a sample. That is too late if the process has exited,
//! called `exec` or unloaded a library by then.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use jitperf_agent::Agent;
use jitperf_sampler::timer::send_mappings;

use crate::guard::as_guest;
use crate::sys::hooks;

static HAS_NEW_SAMPLES: AtomicBool = AtomicBool::new(false);

hooks! {
    [_exit] (status: c_int) -> () = |next| {
        send_if_needed();
        next(status)
    };
    [dlclose] (library: *mut c_void) -> c_int = |next| {
        // Even without a sample, the recorder has to know that another library may take this one's place.
        if is_wanted() {
            as_guest(send);
        }
        next(library)
    };
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        send_if_needed();
    }
    destruct
};

pub(super) fn note_sample() {
    HAS_NEW_SAMPLES.store(true, Relaxed);
}

#[inline]
fn is_wanted() -> bool {
    super::are_running() && super::lanes_without_perf().is_some()
}

/// Call this before the address space ends. The mappings also tell the recorder of a dump that it has to remove.
#[inline]
pub(crate) fn send_if_needed() {
    if is_wanted() && (HAS_NEW_SAMPLES.swap(false, Relaxed) || Agent::existing().is_some()) {
        as_guest(send);
    }
}

#[cold]
fn send() -> Option<()> {
    // `/proc/self` shows nothing once the first thread has ended.
    let all = fs::read(format!("/proc/{}/maps", jitperf_guest::thread_id())).ok()?;
    send_mappings(&all, super::notify)?;
    wait_for_end_of_round()
}

/// In the midst of a round, the recorder would miss the notice and take the next mappings for those of earlier samples.
fn wait_for_end_of_round() -> Option<()> {
    const PAUSE: Duration = Duration::from_micros(100);
    /// A recorder that is stopped or killed holds the program up for no longer than so many pauses.
    const MOST_PAUSES: usize = 100;
    let lanes = super::lanes_without_perf()?;
    for _ in (0..MOST_PAUSES).take_while(|_| lanes.is_in_round()) {
        thread::sleep(PAUSE);
    }
    Some(())
}
