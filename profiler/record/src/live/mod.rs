//! Sampling that leaves no recording, and may go on for weeks: `record --every` and `top`.

mod cutter;
mod periods;
mod top;

use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use jitperf_engine::SECOND;

use self::cutter::{Cutter, Cutting};
pub use self::periods::{Periods, Push, record_periods};
pub use self::top::{Top, top};
use crate::run::{Hooks, Run, leave};
use crate::{Messages, Options};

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

/// Options under which dumps drop their dead code, and rings are small.
fn for_live(options: &Options) -> Options {
    Options { is_live: true, ..options.clone() }
}

/// Samples to the end, and gives the program's exit status.
fn sample(
    run: &mut Run,
    cutting: Cutting,
    notices: &Notices,
    adapt: &dyn Fn(&mut Command),
    messages: &mut Messages,
) -> Result<u8> {
    let (layout, warnings) = (run.layout()?, notices.0.clone());
    let hooks = Hooks { patience: PATIENCE, adapt, notices: Some(&notices.1), ..Hooks::default() };
    let make = |tidier| Ok(Cutter::new((&layout.0, &layout.1), cutting, tidier, warnings));
    let (status, survivors, setup) = run.sample(&layout, make, &hooks, messages)?;
    notices.show(messages);
    leave(setup, &survivors, messages);
    Ok(status)
}
