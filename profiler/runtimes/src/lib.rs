//! All that the profiler knows of each runtime, such as CPython or the JVM, behind one interface.
//!
//! A runtime is a folder here, with an implementation of [`Runtime`], and a row in [`ALL`]. The parts work together
//! like this:
//!
//! 1. Before a program starts, the recorder sets the [switches](Runtime::switches) of every runtime. With `-p`, it
//!    [attaches](Runtime::attach) to the runtimes that a process has.
//! 2. The engine [detects](Runtime::detect) a process's runtimes in the binaries that its stacks pass through. The
//!    answer is kept in the process, in the recording and in the stacks, so no later step has to guess.
//! 3. The engine gives each stack of the process to the runtime's [frame reader](Runtime::frame_reader).
//! 4. Reports ask the runtime how its [names read](Runtime::read_name), and which of its functions have a
//!    [role](Runtime::role).

#![forbid(unsafe_code)]

mod bun;
mod cpython;
mod dart;
mod declared;
mod dotnet;
mod erlang;
mod go;
mod hotspot;
mod julia;
mod lua;
mod luajit;
mod onednn;
mod php;
mod ruby;
#[cfg(test)]
mod toy;
mod v8;

mod interface;
#[cfg(test)]
mod tests;
mod walked;

pub use interface::Runtime;
pub use interface::attach::{Attachment, FoundWalker, OutsideWalker, PreloadLibrary, find_walker};
pub use interface::detection::{
    BinaryContents, LoadedRuntime, file_stem, for_engine, in_file_named, in_process, that_names,
};
pub use interface::locks::{BlockedThread, LockReader, LockWait, find_lock_reader};
pub use interface::loops::{EventLoop, EventLoops, LoopActivity, TaskReader, find_event_loops};
pub use interface::names::{
    Author, Service, SourceName, SourcePath, SymbolRole, Tier, WaitHint, path_in_url,
};
pub use interface::switch::{Condition, Switch, Variable};
pub use jitperf_engine::RuntimeId;
pub use jitperf_sampler::{KnownThread, WalkRefusal};

/// Every runtime. A binary has the first one that detects it, and a name is read by the first one that can read it.
pub static ALL: &[&dyn Runtime] = &[
    &cpython::Python,
    // Bun and Deno export Node's interface for addons, and Node exports V8's.
    &bun::Bun,
    &hotspot::HotSpot,
    &dart::Dart::Jit,
    &dart::Dart::Precompiled,
    &v8::DENO,
    &v8::NODE,
    &v8::OTHER,
    &dotnet::DotNet,
    &erlang::Erlang,
    &julia::Julia,
    &luajit::LuaJit,
    &php::Php,
    &ruby::Ruby,
    &onednn::OneDnn,
    &go::Go,
    &declared::Declared,
    // Many programs have Lua linked into them for a side job, also some of the above.
    &lua::Lua,
    #[cfg(test)]
    &toy::Toy,
];

/// The runtime with this id. A file from a later release may name one that this release lacks.
pub fn with_id(id: &str) -> Option<&'static dyn Runtime> {
    ALL.iter().copied().find(|runtime| runtime.id().as_str() == id)
}
