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

mod action;
mod exports;
mod handler;
mod mask;
mod senders;
mod thread;
mod work_stacks;

pub(crate) use exports::find_libc;
pub(super) use handler::{Interrupted, TakeSample};
use jitperf_guest::SignalSet;
use jitperf_sampler::SIGNAL;
pub(super) use mask::unblock_in_kernel;
pub(super) use thread::prepare_threads;

/// The set that holds only our signal.
const SAMPLE_SIGNAL_SET: SignalSet = SignalSet::of(&[SIGNAL]);

/// Installs the handler, which calls `sampler` at each sample, from now on and in every fork.
pub(super) fn handle(sampler: &'static dyn TakeSample) -> Option<()> {
    prepare_threads()?;
    handler::prepare(sampler)?;
    action::take_over()
}
