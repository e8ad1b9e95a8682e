//! What the recorder and a runtime give each other when a process is running already.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage, WalkRefusal};

use crate::{ALL, LoadedRuntime};

/// The recorder's preload library, which a runtime may load into a process.
pub trait PreloadLibrary {
    /// Its file name, which is also its soname.
    fn file_name(&self) -> &'static str;

    /// A copy on this machine, if there is one.
    fn installed(&self) -> Result<Option<PathBuf>>;

    /// Its bytes, for a process that cannot read that copy.
    fn contents(&self) -> Result<Cow<'static, [u8]>>;
}

/// A process that has been given an agent. The agent is dormant until the recorder wakes it.
pub trait Attachment {
    /// Makes the woken agent log the code that the process has already. Returns what the user should know of that code.
    fn replay(&self) -> Result<String>;
}

/// The interpreter whose frames are read in a process.
pub struct FoundWalker<'a> {
    /// The binary that holds the interpreter.
    pub loaded: &'a LoadedRuntime,
    /// The walker, or why there can be none.
    pub walker: Result<Arc<dyn OutsideWalker>, WalkRefusal>,
}

/// Only one interpreter of a process is read. That is the first in [`ALL`] of those that the process has.
pub fn find_walker(all_loaded: &[LoadedRuntime]) -> Option<FoundWalker<'_>> {
    let mut in_order =
        ALL.iter().flat_map(|runtime| all_loaded.iter().filter(|loaded| loaded.runtime.id() == runtime.id()));
    in_order.find_map(|loaded| Some(FoundWalker { loaded, walker: loaded.runtime.walker(loaded)? }))
}

/// Reads the interpreted frames of one process from outside.
pub trait OutsideWalker: Send + Sync {
    /// As [`jitperf_sampler::Walker::walk`]. The thread must stand still.
    fn walk(
        &self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    );
}
