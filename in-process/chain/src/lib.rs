//! Reads the frames of any interpreter whose chain of frames has a [`Declaration`].
//!
//! [`ChainWalker`] follows the chain, guards against any damage, and sends the messages. What a declaration cannot say
//! comes from a [`Vm`]: where a thread's chains start, and what a frame's function is.
//!
//! - A VM that links the agent names its roots and logs its bytecode. [`DeclaredVm`] serves all such VMs.
//! - A runtime that knows nothing of jitperf has a crate of its own, which finds the roots and decodes names and lines.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod declared;
mod description;
mod links;
mod memory;
#[cfg(test)]
mod tests;
mod thread;
mod version;
mod vm;
mod walker;

pub use declared::DeclaredVm;
pub use description::{Description, line_runs};
pub use jitperf_declaration::{Declaration, Route, Test};
pub use jitperf_sampler::{AddressSpace, WalkRefusal, now};
pub use links::{Chain, Chains};
pub use memory::Memory;
pub use thread::Thread;
pub use version::{read_version, unknown_version};
pub use vm::{Frame, FrameFunction, Function, LoadedBinary, Vm, VmTraits};
pub use walker::ChainWalker;
