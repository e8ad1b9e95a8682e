//! HotSpot, the JVM of OpenJDK. The preload library logs its code through JVMTI.

mod attach;
mod frames;
mod frozen;
mod locks;
mod methods;
mod names;
mod outside;
mod registers;
mod roles;
mod roster;
mod virtual_threads;

use std::sync::Arc;

use anyhow::Result;
use jitperf_chain::LoadedBinary;
use jitperf_engine::{FrameReader, RuntimeId};
use jitperf_hotspot::TableSymbols;

use crate::interface::names::RolePrefixes;
use crate::{
    Attachment, BinaryContents, Condition, LoadedRuntime, LockReader, OutsideWalker, PreloadLibrary, Runtime,
    SourceName, Switch, SymbolRole, Variable, WalkRefusal,
};

const ID: RuntimeId = RuntimeId::new("hotspot");

/// The name under which HotSpot logs the machine code of its whole interpreter.
const INTERPRETER: &str = "Interpreter";

const SWITCHES: &[Switch] = &[Switch {
    when: &[Condition::NoInlining],
    variable: Variable::Prepend { name: "JAVA_TOOL_OPTIONS", separator: " " },
    value: "-XX:-Inline",
}];

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &[],
    collectors: &[
        "WorkerThread::run",
        "GangWorker::",
        "GCTaskThread::run",
        "ConcurrentGCThread::run",
        "VM_G1",
        "VM_GenCollect",
        "VM_Parallel",
        "VM_Serial",
        "VM_Shenandoah",
        "VM_Z",
    ],
    compilers: &[
        "CompileBroker::invoke_compiler_on_method",
        "Compiler::",
        "JvmtiExport::post_compiled_method",
    ],
    loggers: &[
        "JvmtiCodeBlobEvents::",
        "JvmtiDeferredEvent::post",
        "JvmtiExport::post_compiled_method",
        "JvmtiExport::post_dynamic_code",
    ],
};

pub(crate) struct HotSpot;

impl Runtime for HotSpot {
    fn id(&self) -> RuntimeId {
        ID
    }

    fn name(&self) -> &'static str {
        "Java"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        // The launcher counts too, since it is about to load a JVM.
        binary.defines("JNI_CreateJavaVM") || binary.defines("JLI_Launch")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["java", "libjava", "libjli", "libjvm"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn switches(&self) -> &'static [Switch] {
        SWITCHES
    }

    fn attach(&self, pid: u32, library: &dyn PreloadLibrary) -> Option<Result<Box<dyn Attachment>>> {
        Some(attach::attach(pid, library))
    }

    fn walker(&self, loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
        Some(Ok(Arc::new(outside::FrozenFramesFromOutside::new(loaded)?)))
    }

    fn lock_reader(&self, loaded: &LoadedRuntime) -> Option<Box<dyn LockReader>> {
        Some(Box::new(locks::HotSpotLocks::new(loaded)?))
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        Some(Box::<frames::HotSpotFrames>::default())
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        Some(names::read(logged))
    }

    fn wait_in(&self, function: &SourceName) -> Option<crate::WaitHint> {
        names::wait_in(function)
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }
}

/// `None` for a binary other than the library of a 64-bit HotSpot, such as the launcher.
fn table_symbols(loaded: &LoadedRuntime) -> Option<TableSymbols> {
    let binary = loaded.binary().filter(|binary| binary.is_64_bit())?;
    TableSymbols::find(&|name| binary.symbol(name))
}
