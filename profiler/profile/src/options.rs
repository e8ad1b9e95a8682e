//! The options of every command that reads a recording.

use std::path::PathBuf;

use jitperf_engine::recorded::{GivenPaths, Replay};
use jitperf_engine::{Census, Sink};
use jitperf_perf_data::Recording;

use crate::error::{InFile, Result};

/// How to read a recording.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Dumps and perf maps to use in place of, or besides, those that the recording names.
    pub dumps: Vec<PathBuf>,
    /// A directory that stands for `/` of the recorded machine.
    pub symfs: Option<PathBuf>,
    /// Called now and then with the current step and how much of it is done, from 0 to 1.
    pub progress: Option<fn(&str, f64)>,
}

impl ReadOptions {
    /// Where the engine is to look for files. Fails if `symfs` is not a directory that can be read.
    pub fn given_paths(&self) -> Result<GivenPaths<'_>> {
        if let Some(symfs) = &self.symfs {
            symfs.read_dir().in_file(symfs)?;
        }
        Ok(GivenPaths { logs: &self.dumps, symfs: self.symfs.as_deref() })
    }

    /// A callback that reports the progress of `step`.
    pub fn reporter(&self, step: &'static str) -> impl Fn(f64) + use<> {
        let progress = self.progress;
        move |done| {
            if let Some(progress) = progress {
                progress(step, done);
            }
        }
    }

    /// Makes the first pass over a recording.
    pub fn replay<'a>(&self, recording: &'a Recording) -> Result<Replay<'a>> {
        Ok(Replay::new(
            recording,
            self.given_paths()?,
            jitperf_runtimes::for_engine(),
            self.reporter("reading"),
        ))
    }

    /// Makes the second pass, which hands each sample to `sink` with its stack.
    pub fn unwind(&self, replay: Replay<'_>, sink: &mut impl Sink) -> Census {
        replay.run(sink, self.reporter("unwinding"))
    }
}
