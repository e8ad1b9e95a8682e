use std::rc::Rc;

use jitperf_code::CodeLog;
use jitperf_perf_data::{Mmap, Task};
use jitperf_target::Target;

use crate::{Finding, MappedFile};

/// What lies behind a mapping.
pub struct MappingFiles {
    pub file: Rc<MappedFile>,
    /// The dump that the mapping announces.
    pub log: Option<Box<dyn CodeLog>>,
    /// The process's view of the file system, if it is running and generates code.
    pub target: Option<Target>,
}

impl From<Rc<MappedFile>> for MappingFiles {
    fn from(file: Rc<MappedFile>) -> Self {
        Self { file, log: None, target: None }
    }
}

/// How the engine gets at the files of the sampled processes.
pub trait Files {
    /// Looks into a mapping that has just arrived.
    fn mapped(&mut self, mmap: &Mmap<'_>) -> MappingFiles;

    /// Further logs of a process that has run code without a name at `time`.
    fn unannounced(&mut self, _pid: u32, _time: u64) -> Vec<Box<dyn CodeLog>> {
        Vec::new()
    }

    /// Whether such a process is more confined than the recorder.
    fn is_sandboxed(&self, _pid: u32) -> bool {
        false
    }

    /// Whether the recorder has woken a dormant agent in the process, so that a replay of its code is to come.
    fn has_woken(&self, _pid: u32) -> bool {
        false
    }

    /// A thread's end has just arrived.
    fn exited(&mut self, _: Task) {}

    /// An `exec` has just arrived.
    fn executed(&mut self, _pid: u32, _time: u64) {}

    /// The process has ended, and no sample of it is left.
    fn forget(&mut self, _pid: u32) {}

    fn take_findings(&mut self) -> Vec<Finding>;
}
