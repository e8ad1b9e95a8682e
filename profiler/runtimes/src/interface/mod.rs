//! The interface that every runtime implements, and the types that it uses.

pub(crate) mod attach;
pub(crate) mod detection;
pub(crate) mod locks;
pub(crate) mod loops;
pub(crate) mod names;
pub(crate) mod switch;

use std::sync::Arc;

use anyhow::Result;
use jitperf_engine::{FrameReader, RuntimeId};

use crate::{
    Attachment, BinaryContents, EventLoops, LoadedRuntime, LockReader, OutsideWalker, PreloadLibrary,
    SourceName, SourcePath, Switch, SymbolRole, WalkRefusal,
};

/// One runtime. Only the first three methods are required.
pub trait Runtime: Sync {
    /// The word by which recordings name it. It must never change.
    fn id(&self) -> RuntimeId;

    /// What messages call it.
    fn name(&self) -> &'static str;

    /// Whether this binary holds the runtime.
    fn detect(&self, binary: &BinaryContents<'_>) -> bool;

    /// Whether a process whose stacks pass through such a binary has the runtime. If not, only [`Self::walker`] is used.
    fn is_shown_by_its_binary(&self) -> bool {
        true
    }

    /// The usual [stems](crate::file_stem) of its programs and libraries.
    ///
    /// They stand in for [`Self::detect`] if a binary cannot be read. Under `-p`, they also make the recorder look again
    /// for an interpreter when such a file is loaded.
    fn file_stems(&self) -> &'static [&'static str] {
        &[]
    }

    /// The stems of the files whose frames reports fold into the program's functions, in a process that has the
    /// runtime. A binary that calls JIT code or has a dispatch loop is folded in any case.
    fn folded_file_stems(&self) -> &'static [&'static str] {
        &[]
    }

    /// What a thread waits for that is blocked in this function of a library.
    fn wait_in(&self, _function: &SourceName) -> Option<names::WaitHint> {
        None
    }

    /// The variables that make it describe its code. Every recorded command gets them, since it may start any runtime.
    fn switches(&self) -> &'static [Switch] {
        &[]
    }

    /// Makes a process that is running already describe its code. `None` if this runtime has no way to do that.
    fn attach(&self, _pid: u32, _library: &dyn PreloadLibrary) -> Option<Result<Box<dyn Attachment>>> {
        None
    }

    /// Finds the interpreter in a process that is running, so that its frames can be read from outside. `None` if
    /// this runtime has no walker.
    fn walker(&self, _loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        None
    }

    /// Prepares to read for which locks the threads of a running process wait. `None` if this runtime has no such reader.
    fn lock_reader(&self, _loaded: &LoadedRuntime) -> Option<Box<dyn LockReader>> {
        None
    }

    /// Prepares to read the event loops of the process with this id. `None` if this runtime has no such reader.
    fn event_loops(&self, _loaded: &LoadedRuntime, _pid: u32) -> Option<Box<dyn EventLoops>> {
        None
    }

    /// Makes the engine's stage for this runtime, which turns physical frames into the frames that they run.
    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        None
    }

    /// Reads a name that the runtime has logged for its code. `None` if the name is in no form of this runtime.
    fn read_name(&self, _logged: &str) -> Option<SourceName> {
        None
    }

    /// Whether its logged names start with a tag of their own, such as `py::`. Such names are read in any process.
    fn tags_its_names(&self) -> bool {
        false
    }

    /// Tells whether a source file is in the runtime's standard library or in an installed package.
    fn read_path<'a>(&self, _path: &'a str) -> Option<SourcePath<'a>> {
        None
    }

    /// The part that one of the runtime's own functions plays.
    fn role(&self, _symbol: &str) -> Option<SymbolRole> {
        None
    }

    /// What to tell the user if the runtime has run, and has named none of its functions.
    fn advice_without_names(&self) -> Option<&'static str> {
        None
    }
}
