//! Sampling that leaves no recording, and may go on for weeks: `record --every` and `top`.
//!
//! Both run the sampling of [`jitperf_record`] into a destination that cuts the samples into periods. `top` shows each
//! period as a table, and `record --every` writes or sends each as a pprof.

mod cutter;
mod log;
mod periods;
mod top;

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use jitperf_engine::SECOND;
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, Wrapper};

use self::cutter::{CutterOptions, PeriodCutter};
pub use self::log::BackgroundLog;
pub use self::periods::{PeriodOptions, PushOptions, record_periods};
pub use self::top::{TopOptions, top};

/// How long a sample may wait for a name. It then comes in a later period than its own, so this is shorter than for a
/// recording.
const LOG_TIMEOUT: u64 = 5 * SECOND;

/// Carries warnings from other threads to the thread that shows messages.
struct WarningChannel {
    sender: Sender<String>,
    receiver: Receiver<String>,
}

impl WarningChannel {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver }
    }

    fn show(&self, messages: &mut Messages) {
        for warning in self.receiver.try_iter() {
            messages.warn(warning);
        }
    }
}

/// The options for sampling that may go on for weeks.
fn for_live(options: &RecordOptions, default_frequency: u32) -> RecordOptions {
    let frequency = options.frequency.unwrap_or(default_frequency);
    RecordOptions { is_live: true, frequency: Some(frequency), ..options.clone() }
}

/// Samples to the end, and gives the program's exit status. The engine's death is an error only without a program.
fn sample(
    run: &mut Run,
    wrapper: &mut Wrapper,
    cutter_options: CutterOptions,
    warnings: &WarningChannel,
    hooks: Hooks,
    messages: &mut Messages,
) -> Result<Exit> {
    let sender = warnings.sender.clone();
    let hooks = Hooks { log_timeout: LOG_TIMEOUT, warnings: Some(&warnings.receiver), ..hooks };
    let make = |schema: &_, features: &_| Ok(PeriodCutter::new(schema, features, cutter_options, sender));
    let ended = run.sample(wrapper, make, &hooks, messages)?;
    warnings.show(messages);
    match ended.outcome {
        Ok(()) => run.clean_up(messages),
        Err(error) if wrapper.wraps() => {
            messages.warn(format_args!("the last period is lost, since {error:#}"))
        }
        Err(error) => return Err(error),
    }
    Ok(ended.exit)
}
