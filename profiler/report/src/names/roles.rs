//! Tells a runtime's frames from the program's and from libraries'.

use std::sync::Arc;

use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dialects::Reading;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A function in the program's language, compiled or interpreted.
    Language,
    Runtime,
    /// Where the runtime starts on work of its own.
    Service(Service),
    /// The kernel, or a library that everything uses. It works for whoever calls it.
    System,
    /// Any other code, known or not.
    Library,
    /// The mark at the root of a stack that is not whole.
    Truncated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Service {
    Collection,
    Compilation,
}

/// A runtime whose names cannot be told by their form alone.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Host {
    Java,
    Dart,
}

/// Binaries go by their [`stem`]. One that calls JIT code is a runtime too.
const RUNTIMES: &[&str] = &[
    "dart",
    "dartvm",
    "deno",
    "java",
    "libjava",
    "libjli",
    "libjvm",
    "libnode",
    "libpython",
    "libv",
    "node",
    "python",
];
const SYSTEM: &[&str] = &[
    "[vdso]",
    "ld-linux-aarch",
    "ld-linux-x",
    "ld-linux",
    "ld-musl-aarch",
    "ld-musl-x",
    "libc",
    "libc++",
    "libdl",
    "libgcc_s",
    "libjitperf_preload",
    "libpthread",
    "libstdc++",
    "libuv",
];

/// How the names of dispatch loops start.
const DISPATCH_LOOPS: &[&str] = &[
    "_PyEval_EvalFrame",
    "_TAIL_CALL_",
    "Builtins_Interpreter",
    "Builtin:Interpreter",
    "BytecodeHandler:",
    "vm_exec_core",
];

/// How the names start of the functions through which a runtime enters a service, less V8's namespace.
#[rustfmt::skip]
const COLLECTORS: &[&str] = &[
    // V8
    "Heap::CollectGarbage", "Scavenger", "MarkCompactCollector::", "MinorMark", "ConcurrentMarking::",
    "IncrementalMarking", "Sweeper::", "ArrayBufferSweeper::", "PageEvacuationJob", "PointersUpdatingJob",
    // HotSpot
    "WorkerThread::run", "GangWorker::", "GCTaskThread::run", "ConcurrentGCThread::run", "VM_G1", "VM_GenCollect",
    "VM_Parallel", "VM_Serial", "VM_Shenandoah", "VM_Z",
    // CPython
    "_PyGC_Collect", "gc_collect", "collect_with_callback",
    // Dart, JavaScriptCore, LuaJIT and Ruby
    "dart::Heap::Collect", "dart::GCMarker", "JSC::Heap::collect", "lj_gc_step", "gc_start", "gc_continue",
];
#[rustfmt::skip]
const COMPILERS: &[&str] = &[
    // V8
    "Compiler::", "compiler::", "maglev::", "baseline::", "OptimizingCompile", "BackgroundCompileTask", "Deoptimizer::",
    "wasm::WasmCompilationUnit::",
    // HotSpot
    "CompileBroker::invoke_compiler_on_method", "JvmtiExport::post_compiled_method",
    // CPython
    "_PyAST_Compile", "PyAST_Compile", "_PyParser_AST", "PyParser_AST", "Py_CompileString", "_PyOptimizer_Optimize",
    // Dart, JavaScriptCore, LuaJIT and Ruby
    "dart::Compiler::", "JSC::JITPlan::compile", "lj_trace_ins", "rb_yjit_compile",
];

impl Service {
    pub(super) const ALL: [Self; 2] = [Self::Collection, Self::Compilation];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Collection => "[garbage collection]",
            Self::Compilation => "[compilation]",
        }
    }

    fn entered_by(function: &str) -> Option<Self> {
        let name =
            function.trim_start_matches("v8::internal::").trim_start_matches("(anonymous namespace)::");
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        Self::ALL.into_iter().zip([COLLECTORS, COMPILERS]).find(|it| is_among(it.1)).map(|it| it.0)
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// A binary's file name up to its version or ending: `libpython` for `libpython3.13.so`.
fn stem(path: &str) -> &str {
    file_name(path).split(|letter: char| letter == '.' || letter.is_ascii_digit()).next().unwrap_or_default()
}

pub(crate) struct Runtimes {
    /// The binaries that call JIT code or have a dispatch loop.
    binaries: FxHashSet<Arc<str>>,
    /// By the name of a JIT function.
    hosts: FxHashMap<Arc<str>, Host>,
}

impl Runtimes {
    pub(super) fn find(stacks: &Stacks) -> Self {
        let frames = &stacks.frames;
        let host = |frame: &Frame| match stem(&frame.module) {
            "libjvm" => Some(Host::Java),
            "dart" | "dartvm" => Some(Host::Dart),
            _ => None,
        };
        let hosts_of_frames: Vec<_> = frames.iter().map(host).collect();
        let mut is_runtime: Vec<_> = frames.iter().map(Self::dispatches).collect();
        let (mut hosts_of_stacks, mut hosted) = (vec![None], vec![None; frames.len()]);
        for (stack, callee) in stacks.all().filter_map(|stack| stacks.pop(stack)) {
            let host = hosts_of_frames[callee as usize].or(hosts_of_stacks[stack.index()]);
            hosts_of_stacks.push(host);
            if frames[callee as usize].kind == FrameKind::Jit {
                hosted[callee as usize] = hosted[callee as usize].or(host);
                stacks.pop(stack).into_iter().for_each(|(_, caller)| is_runtime[caller as usize] = true);
            }
        }
        // A stack that lacks its root has lost its host, but not the process that it was taken in.
        let mut of_process = FxHashMap::default();
        let pid = |thread: u32| stacks.threads[thread as usize].pid;
        of_process.extend(
            stacks.samples.iter().filter_map(|it| Some((pid(it.thread), hosts_of_stacks[it.stack.index()]?))),
        );
        for sample in &stacks.samples {
            if let Some(&host) = of_process.get(&pid(sample.thread))
                && hosts_of_stacks[sample.stack.index()].replace(host).is_none()
            {
                stacks.frames_of(sample.stack).for_each(|frame| hosted[frame as usize] = Some(host));
            }
        }
        let binaries =
            frames.iter().zip(is_runtime).filter(|(frame, is)| *is && frame.kind == FrameKind::Native);
        Self {
            binaries: binaries.map(|(frame, _)| frame.module.clone()).collect(),
            hosts: frames
                .iter()
                .zip(hosted)
                .filter_map(|(frame, host)| Some((frame.function.clone(), host?)))
                .collect(),
        }
    }

    pub(crate) fn dispatches(frame: &Frame) -> bool {
        DISPATCH_LOOPS.iter().any(|name| frame.function.starts_with(name))
    }

    pub(crate) fn calls_jit_code(&self, frame: &Frame) -> bool {
        self.binaries.contains(&frame.module)
    }

    pub(super) fn host_of(&self, frame: &Frame) -> Option<Host> {
        self.hosts.get(&frame.function).copied()
    }

    pub(super) fn role(&self, frame: &Frame, reading: &Reading) -> Role {
        let stem = stem(&frame.module);
        match frame.kind {
            FrameKind::Native if &*frame.function == Frame::RARE_CALLS => Role::Runtime,
            _ if [Frame::TRUNCATED, Frame::RARE_CALLS].contains(&&*frame.function) => Role::Truncated,
            FrameKind::Jit if reading.is_stub => Role::Runtime,
            FrameKind::Jit => Role::Language,
            FrameKind::Kernel => Role::System,
            FrameKind::Native if SYSTEM.contains(&stem) || &*frame.function == "_start" => Role::System,
            FrameKind::Native if RUNTIMES.contains(&stem) || self.calls_jit_code(frame) => {
                Service::entered_by(&frame.function).map_or(Role::Runtime, Role::Service)
            }
            _ => Role::Library,
        }
    }
}
