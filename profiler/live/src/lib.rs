//! Sampling that leaves no recording, and may go on for weeks: `record --every` and `top`.

mod cutter;
mod log;
mod periods;
mod top;

use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use jitperf_engine::SECOND;
use jitperf_record::{Exit, Hooks, Messages, RecordOptions, Run, Wrapper};

use self::cutter::{Cutter, Cutting};
pub use self::log::Log;
pub use self::periods::{Periods, Push, record_periods};
pub use self::top::{Top, top};

/// A sample that waits for a name comes in a later period than its own, so this is shorter than for a recording.
const PATIENCE: u64 = 5 * SECOND;

/// Warnings from other threads.
struct Notices(Sender<String>, Receiver<String>);

impl Notices {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self(sender, receiver)
    }

    fn show(&self, messages: &mut Messages) {
        self.1.try_iter().for_each(|notice| messages.warn(notice));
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
    cutting: Cutting,
    notices: &Notices,
    hooks: Hooks,
    messages: &mut Messages,
) -> Result<Exit> {
    let warnings = notices.0.clone();
    let hooks = Hooks { patience: PATIENCE, notices: Some(&notices.1), ..hooks };
    let make = |schema: &_, features: &_| Ok(Cutter::new(schema, features, cutting, warnings));
    let ended = run.sample(wrapper, make, &hooks, messages)?;
    notices.show(messages);
    match ended.outcome {
        Ok(()) => run.clean_up(messages),
        Err(error) if wrapper.wraps() => {
            messages.warn(format_args!("the last period is lost, since {error:#}"))
        }
        Err(error) => return Err(error),
    }
    Ok(ended.exit)
}
