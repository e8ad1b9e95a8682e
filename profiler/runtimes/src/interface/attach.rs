//! What the recorder and a runtime give each other when a process is running already.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::Result;
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, SendMessage};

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

/// Why the frames of an interpreter cannot be read.
pub enum WalkRefusal {
    /// The recorder may not read the process's memory, or the process has ended.
    Unreadable,
    /// The walker does not know this version or build. The text says how it differs.
    Unknown(String),
}
