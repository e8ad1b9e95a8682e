//! V8, and the runtimes that are built on it. They differ only in how they are detected and switched on.

mod frames;
mod libuv;
mod names;
mod outside;

use std::sync::Arc;

use jitperf_engine::{FrameReader, RuntimeId};

use crate::interface::names::RolePrefixes;
use crate::{
    BinaryContents, EventLoops, LoadedRuntime, OutsideWalker, Runtime, SourceName, SourcePath, SymbolRole,
    WalkRefusal,
};

/// Without the namespace `v8::internal`.
const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["Builtins_Interpreter", "Builtin:Interpreter", "BytecodeHandler:"],
    collectors: &[
        "Heap::CollectGarbage",
        "Scavenger",
        "MarkCompactCollector::",
        "MinorMark",
        "ConcurrentMarking::",
        "IncrementalMarking",
        "Sweeper::",
        "ArrayBufferSweeper::",
        "PageEvacuationJob",
        "PointersUpdatingJob",
    ],
    compilers: &[
        "Compiler::",
        "compiler::",
        "maglev::",
        "baseline::",
        "OptimizingCompile",
        "BackgroundCompileTask",
        "Deoptimizer::",
        "wasm::WasmCompilationUnit::",
    ],
    loggers: &[
        "CodeEventLogger::",
        "Compiler::LogFunctionCompilation",
        "ExistingCodeLogger::",
        "JitLogger::",
        "Logger::Code",
        "V8FileLogger::Code",
        "V8FileLogger::Log",
    ],
};

/// A program that has V8 in it.
pub(crate) struct Embedder {
    id: RuntimeId,
    name: &'static str,
    detect: fn(&BinaryContents<'_>) -> bool,
    file_stems: &'static [&'static str],
    advice_without_names: Option<&'static str>,
}

pub(crate) const DENO: Embedder = Embedder {
    id: RuntimeId::new("deno"),
    name: "Deno",
    detect: is_deno,
    file_stems: &["deno"],
    advice_without_names: Some(
        "start it with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack",
    ),
};

pub(crate) const NODE: Embedder = Embedder {
    id: RuntimeId::new("node"),
    name: "Node",
    detect: |binary| binary.defines("node_module_register"),
    file_stems: &["node", "nodejs", "libnode"],
    advice_without_names: Some("start it with --perf-basic-prof --interpreted-frames-native-stack"),
};

/// Any other one.
pub(crate) const OTHER: Embedder = Embedder {
    id: RuntimeId::new("v8"),
    name: "V8",
    detect: defines_v8,
    file_stems: &["libv"],
    advice_without_names: None,
};

fn is_deno(binary: &BinaryContents<'_>) -> bool {
    // The versions that load no addons are known only if they are not stripped.
    let may_be = imitates_node(binary) || (defines_v8(binary) && !binary.defines("node_module_register"));
    may_be && binary.has_text("DENO_DIR")
}

fn defines_v8(binary: &BinaryContents<'_>) -> bool {
    // This is `v8::V8::GetVersion()`.
    binary.defines("_ZN2v82V810GetVersionEv")
}

/// Whether the binary loads Node's addons and is not Node. Deno and Bun export nothing else that tells them apart.
pub(crate) fn imitates_node(binary: &BinaryContents<'_>) -> bool {
    binary.defines("napi_module_register") && !defines_v8(binary)
}

impl Runtime for Embedder {
    fn id(&self) -> RuntimeId {
        self.id
    }

    fn name(&self) -> &'static str {
        self.name
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        (self.detect)(binary)
    }

    fn file_stems(&self) -> &'static [&'static str] {
        self.file_stems
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        if self.id == NODE.id { outside::find(loaded) } else { None }
    }

    fn event_loops(&self, loaded: &LoadedRuntime, pid: u32) -> Option<Box<dyn EventLoops>> {
        if self.id == NODE.id { Some(Box::new(libuv::NodeLoops::new(loaded, pid)?)) } else { None }
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::new(frames::V8Frames::new(self.id)))
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        names::read(logged)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        SourcePath::in_packages(path, &["/node_modules/"])
            .or_else(|| SourcePath::built_in(path, &["node:", "ext:"]))
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol.trim_start_matches("v8::internal::"))
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        self.advice_without_names
    }
}
