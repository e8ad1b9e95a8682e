//! How the engine gets at the files of the sampled processes.
//!
//! There are two finders, because they work against opposite odds:
//!
//! - [`live`](crate::live) has the process, but little time. It opens each file at once, through the process's own view
//!   of the file system, and reads logs as they grow.
//! - [`recorded`](crate::recorded) has all the time, but only paths. It opens a binary when a sample first needs it,
//!   searches the places to which files get copied, and reads all logs before the first record.
//!
//! What they have in common is in [`mapped_file`](crate::mapped_file): what a path stands for, whether a file is the one
//! that was mapped, and where logs lie by convention.

use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use jitperf_code::CodeLog;
use jitperf_perf_data::Mmap;
use jitperf_target::{Ending, Target};

use crate::{Finding, MappedFile, ProcessEvent};

/// What lies behind a mapping.
pub struct MappingFiles {
    pub file: Rc<MappedFile>,
    /// The dump that the mapping announces.
    pub log: Option<Box<dyn CodeLog>>,
    /// The process's view of the file system, if the process is running and generates code.
    pub target: Option<Target>,
}

/// Only a finder for running processes needs the methods that have defaults.
pub trait ProcessFiles {
    /// Finds what lies behind a mapping whose record has just arrived.
    fn open_mapping(&mut self, mmap: &Mmap<'_>) -> MappingFiles;

    /// Looks for further logs of a process that has run code without a name at `time`.
    fn find_unannounced_logs(&mut self, _pid: u32, _time: u64) -> Vec<Box<dyn CodeLog>> {
        Vec::new()
    }

    /// Reads a source file of a process, by the path that its interpreter has for it.
    fn read_source(&self, _pid: u32, _path: &Path) -> Option<Bytes> {
        None
    }

    /// What tells how a process ends, if the process has generated code or has inherited some.
    fn take_ending(&mut self, _pid: u32) -> Option<Ending> {
        None
    }

    /// Whether a process is more confined than the recorder.
    fn is_sandboxed(&self, _pid: u32) -> bool {
        false
    }

    /// Whether the recorder has woken a dormant agent in the process, so that a replay of its code is to come.
    fn has_woken(&self, _pid: u32) -> bool {
        false
    }

    /// Is called as soon as the record has arrived, which may be long before the engine applies it.
    fn note_process_event(&mut self, _: ProcessEvent, _time: u64) {}

    /// Is called when the process has ended, and no sample of it is left.
    fn forget_process(&mut self, _pid: u32) {}

    fn take_findings(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}
