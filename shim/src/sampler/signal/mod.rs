//! Shares the sampler's signal with a program that does not know of it.
//!
//! The kernel always calls our `handler`, which takes the sample on a stack of ours, and passes on what is the
//! program's. The other modules show the program the state that it has set, where the kernel has another:
//!
//! | Module | The kernel has | The program sees |
//! | --- | --- | --- |
//! | `action` | Our handler | The action that it has set |
//! | `thread` | A signal stack that is large enough | The signal stack that it has set, or none |
//! | `mask` | The signal unblocked, so that no sample is ever pending | The mask that it has set |
//! | `senders` | One pending signal, where ours and the program's meet | Each of its signals, once |
//! | `shield` | The signal blocked during a wait, where it could interrupt the wait | No interruption |

mod action;
mod exports;
mod handler;
mod mask;
mod senders;
mod shield;
mod thread;
mod work_stacks;

use jitperf_guest::SignalSet;
use jitperf_sampler::SIGNAL;

pub(super) use self::action::has_asynchronous_handlers;
pub(super) use self::handler::{Interrupted, Trigger};
pub(super) use self::mask::unblock_in_kernel;
pub(crate) use self::mask::with_programs_mask;
pub(super) use self::shield::raise_shield;
pub(crate) use self::shield::shielded;
pub(super) use self::thread::{ThreadSignalState, prepare_threads};

/// The set that holds only our signal.
const SAMPLE_SIGNAL_SET: SignalSet = SignalSet::of(&[SIGNAL]);

#[inline]
pub(super) fn find_libc() {
    exports::find_libc();
    shield::find_libc();
}

/// Installs the handler, which calls `take_sample` at each sample, from now on and in every fork.
pub(super) fn handle(take_sample: handler::TakeSample) -> Option<()> {
    prepare_threads()?;
    handler::prepare(take_sample)?;
    action::take_over()
}

/// Gives the kernel the program's own action for the signal. The hooks then only pass their calls on.
pub(super) fn give_back() {
    if action::is_taken_over() {
        if let Some(thread) = ThreadSignalState::current() {
            mask::restore_in_kernel(thread);
        }
        action::give_back();
    }
}
