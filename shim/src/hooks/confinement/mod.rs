//! Gets out of the way of a process that confines itself or the next program. Nothing here logs code.

mod environment;
mod exports;

use jitperf_agent::Agent;
use jitperf_guest::keeping_errno;

pub(crate) use self::environment::{keep_from_children, withdraw_library};
pub(crate) use self::exports::{environ, find_libc};
use crate::guard::as_guest;
use crate::{sampler, settings};

/// A sandbox may kill the process for any system call of ours, and there is no way to ask which calls it allows. So the
/// host runs on unprofiled, unless it has prepared the agent itself.
#[cold]
fn before_sandbox() {
    keeping_errno(sampler::before_sandbox);
    as_guest(|| {
        if Agent::retire_global() {
            settings::switch_hooks_off();
        }
        sampler::finish_samples();
    });
}
