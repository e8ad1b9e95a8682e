//! The interpreter of another process, whatever its language.

use std::io::ErrorKind;
use std::sync::Arc;

use jitperf_perf_data::Task;
use jitperf_runtimes::{FoundWalker, LoadedRuntime, OutsideWalker, WalkRefusal};
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage};
use jitperf_target::procfs;

use super::warnings::Warnings;

/// An interpreter whose frames the recorder can read from outside.
#[derive(Clone)]
pub(super) struct ProcessInterpreter {
    /// What warnings call the runtime.
    pub(super) name: &'static str,
    walker: Arc<dyn OutsideWalker>,
}

impl ProcessInterpreter {
    /// Looks for an interpreter in the process. Warns of an interpreter whose frames cannot be read.
    pub(super) fn find(pid: u32, warnings: &mut Warnings) -> Option<Self> {
        Self::among(&jitperf_runtimes::in_process(pid), pid, warnings)
    }

    /// As [`Self::find`], if the process's runtimes are known.
    pub(super) fn among(all_loaded: &[LoadedRuntime], pid: u32, warnings: &mut Warnings) -> Option<Self> {
        let FoundWalker { loaded, walker } = jitperf_runtimes::find_walker(all_loaded)?;
        let name = loaded.runtime.name();
        match walker {
            Ok(walker) => return Some(Self { name, walker }),
            Err(WalkRefusal::Unreadable) if !procfs::is_running(pid) => {}
            Err(WalkRefusal::Unreadable) => {
                warnings.cannot_read(&format!("{name}'s frames"), pid, &ErrorKind::PermissionDenied.into());
            }
            Err(WalkRefusal::Unknown(cause)) => warnings.add(loaded.without_frames(&cause)),
        }
        None
    }

    /// Reads the interpreted frames of a thread that is stopped or blocked.
    pub(super) fn walk(&self, task: Task, moment: SampleMoment, send: &mut SendMessage<'_>) {
        let thread = SampledThread::of_another_process(task.pid, task.tid);
        self.walker.walk(AddressSpace::OfThread(task.tid), thread, moment, send);
    }
}
