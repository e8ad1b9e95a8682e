//! What the walker asks of a VM, beyond its declaration.

use std::ffi::CStr;

use jitperf_declaration::Declaration;

use crate::{Chains, Description, Memory, Thread};

/// One interpreter in one address space.
///
/// Each method may run in a signal handler, and returns `None` if the VM's memory is not as it should be. The walk is
/// then dropped.
pub trait Vm {
    fn declaration(&self) -> &Declaration;

    fn traits(&self) -> VmTraits;

    /// Adds the chains that the thread runs, innermost first.
    fn find_chains(&self, memory: &mut Memory, thread: &mut Thread, chains: &mut Chains) -> Option<()>;

    /// Tells which function a frame runs.
    fn function_of(&self, memory: &mut Memory, frame: Frame) -> Option<FrameFunction>;

    /// Reads the name and the lines of a function that [`Self::function_of`] has returned.
    fn describe(&self, memory: &mut Memory, function: &Function, description: &mut Description)
    -> Option<()>;

    /// If a frame only stands for others that are not linked into the chain, visits those, outermost first.
    fn visit_frames_behind(
        &self,
        _: &mut Memory,
        _frame: u64,
        _visit: &mut dyn FnMut(u64) -> Option<()>,
    ) -> Option<()> {
        Some(())
    }
}

/// How far the walker and the engine can rely on a VM's frames.
#[derive(Clone, Copy)]
pub struct VmTraits {
    /// The id of the runtime that names the functions.
    pub runtime: &'static str,
    /// Tells this program from an earlier one in the same process.
    pub found_at: u64,
    /// In bytes.
    pub pointer_size: u8,
    /// Whether a whole frame always has a position in its own bytecode. A frame without one is then half made.
    pub always_has_position: bool,
    /// Whether the running frame's position is in a register, so that the one in the frame may be old.
    pub keeps_position_in_register: bool,
    /// Whether all threads find the same chains, although only one of them runs those.
    pub has_one_root: bool,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub address: u64,
    /// The coroutine in whose chain the frame is.
    pub coroutine: u64,
    /// The frame before it in that chain, or 0.
    pub callee: u64,
}

pub enum FrameFunction {
    /// The frame runs no bytecode.
    Absent,
    /// The frame should have a caller, and has none at this moment.
    Detached,
    /// The VM has logged the function's bytecode, so the frame's position says the rest.
    Logged,
    Decoded(Function),
}

/// A function in the VM's memory. If all but `structure` is equal for two functions, they are taken to be the same.
#[derive(Clone, Copy)]
pub struct Function {
    /// The address of the bytecode.
    pub start: u64,
    /// In bytes.
    pub size: u32,
    pub first_line: u32,
    /// Any values that tell it from an earlier function at the same address, such as the hash of its name.
    pub marks: [u64; 3],
    /// Where [`Vm::describe`] finds the rest. Closures of one function may each have such a structure.
    pub structure: u64,
}

/// A binary in the process, in which a runtime looks for its version and its variables.
pub trait LoadedBinary {
    /// The address of a symbol that the binary exports.
    fn symbol(&self, name: &CStr) -> Option<u64>;

    /// The address of the first place among the binary's constants that has this text.
    fn find_text(&self, text: &str) -> Option<u64>;

    fn is_64_bit(&self) -> bool;
}
