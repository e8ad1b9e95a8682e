//! CPython. A walker reads its frames at each sample, in the process or from outside.

mod frames;
mod names;
mod waits;
mod walker;

use std::sync::Arc;

use jitperf_cpython::AsyncioReader;
use jitperf_engine::{FrameReader, RuntimeId};
use jitperf_sampler::MemoryReader;

use crate::interface::names::RolePrefixes;
use crate::{
    BinaryContents, EventLoops, LoadedRuntime, LockReader, OutsideWalker, Runtime, SourceName, SourcePath,
    SymbolRole, WaitHint, WalkRefusal,
};

const ID: RuntimeId = RuntimeId::new(jitperf_cpython::ID);

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["_PyEval_EvalFrame", "_TAIL_CALL_"],
    collectors: &["_PyGC_Collect", "gc_collect", "collect_with_callback"],
    compilers: &[
        "_PyAST_Compile",
        "PyAST_Compile",
        "_PyParser_AST",
        "PyParser_AST",
        "Py_CompileString",
        "_PyOptimizer_Optimize",
    ],
    loggers: &[],
};

pub(crate) struct Python;

impl Runtime for Python {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "Python"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        // A program that links to `libpython` may have copies of its variables, but has none of its functions.
        // From 3.11 on, the section shows even one that is stripped and exports nothing.
        binary.defines("Py_Initialize") || binary.has_section(".PyRuntime")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["python", "libpython"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        walker::find(loaded)
    }

    fn lock_reader(&self, loaded: &LoadedRuntime) -> Option<Box<dyn LockReader>> {
        let python = walker::identify(loaded)?.ok()?;
        Some(Box::new(waits::GilReader {
            python,
            space: loaded.space.clone(),
            memory: MemoryReader::default(),
        }))
    }

    fn event_loops(&self, loaded: &LoadedRuntime, pid: u32) -> Option<Box<dyn EventLoops>> {
        let python = walker::identify(loaded)?.ok()?;
        Some(Box::new(AsyncioReader::new(python, loaded.space.clone(), pid)))
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::CpythonFrames))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        names::read(logged)
    }

    fn wait_in(&self, function: &SourceName) -> Option<WaitHint> {
        names::wait_in(function)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        names::read_path(path)
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }
}
