//! Where CRuby 3.1 to 4.0 keeps its frames, names and lines.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod context;
mod iseq;
mod layout;

use jitperf_chain::{
    AddressSpace, Chains, Declaration, Description, Frame, FrameFunction, Function, LoadedBinary, Memory,
    Route, Test, Thread, Vm, VmTraits, WalkRefusal,
};

use crate::layout::Layout;

/// The id of the runtime.
pub const ID: &str = "ruby";

/// The fields of an `rb_control_frame_t`.
const PC: usize = 0;
const ISEQ: u64 = 16;
const EP: usize = 32;
/// A frame's flags are the first word of its environment. They look like an integer, whose lowest bit is set.
const FLAGS: Route = Route::field(EP).then(0);
const INTEGER_TAG: u64 = 1;
const MAGIC_MASK: u64 = 0x7fff_0001;
const VM_FRAME_MAGIC_RESCUE: u64 = 0x7888_0001;
const VM_FRAME_FLAG_FINISH: u64 = 0x20;
const VM_FRAME_FLAG_CFRAME: u64 = 0x80;

/// CRuby in one address space.
pub struct Ruby {
    declaration: Declaration,
    layout: &'static Layout,
    found_at: u64,
}

impl Ruby {
    /// Returns `None` if the binary does not hold CRuby.
    pub fn identify(space: &AddressSpace, binary: &dyn LoadedBinary) -> Option<Result<Self, WalkRefusal>> {
        let version = jitperf_chain::read_version(space, binary, binary.symbol(c"ruby_version")?);
        Some(version.and_then(Self::of_version))
    }

    fn of_version(version: [u32; 3]) -> Result<Self, WalkRefusal> {
        let layout =
            layout::of(version).ok_or_else(|| jitperf_chain::unknown_version(version, "3.1 to 4.0"))?;
        let mut declaration = Declaration::new(0);
        declaration.stride = -i32::from(layout.frame_size);
        declaration.position = Route::field(PC);
        declaration.position_is_next = true;
        declaration.is_entry = Test::has_bits(FLAGS, VM_FRAME_FLAG_FINISH);
        declaration.is_native = Test::has_bits(FLAGS, VM_FRAME_FLAG_CFRAME | INTEGER_TAG);
        Ok(Self { declaration, layout, found_at: jitperf_chain::now() })
    }
}

impl Vm for Ruby {
    fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    fn traits(&self) -> VmTraits {
        VmTraits {
            runtime: ID,
            found_at: self.found_at,
            pointer_size: 8,
            // YJIT stores a position only before a call.
            always_has_position: false,
            keeps_position_in_register: false,
            has_one_root: false,
        }
    }

    /// A fiber has a native stack and a chain of its own, as in Ruby's backtraces.
    fn find_chains(&self, memory: &mut Memory, thread: &mut Thread, chains: &mut Chains) -> Option<()> {
        match context::running_chain(self.layout, memory, thread) {
            Some(chain) => chains.push(chain),
            None => Some(()),
        }
    }

    fn function_of(&self, memory: &mut Memory, frame: Frame) -> Option<FrameFunction> {
        let is_handler =
            |memory: &mut Memory, frame| Some(flags_of(memory, frame)? & MAGIC_MASK == VM_FRAME_MAGIC_RESCUE);
        // A `rescue` or an `ensure` clause has a frame of its own, and the frame that it belongs to is already at the
        // instruction after it. So the clause stands for both, as in the backtraces of Ruby 3.4.
        if frame.callee != 0 && is_handler(memory, frame.callee)? {
            return Some(FrameFunction::Absent);
        }
        let mut owner = frame.address;
        while is_handler(memory, owner)? {
            owner += u64::from(self.layout.frame_size);
        }
        match memory.word(frame.address, ISEQ)? {
            0 => Some(FrameFunction::Absent),
            iseq => {
                let owners_iseq = memory.word(owner, ISEQ)?;
                iseq::at(self.layout, memory, iseq, owners_iseq)
            }
        }
    }

    fn describe(
        &self,
        memory: &mut Memory,
        function: &Function,
        description: &mut Description,
    ) -> Option<()> {
        iseq::describe(self.layout, memory, function, description)
    }
}

/// Returns `None` while the frame's environment moves to the heap, when a pointer stands in place of the flags.
fn flags_of(memory: &mut Memory, frame: u64) -> Option<u64> {
    let environment = memory.word(frame, EP as u64)?;
    memory.word(environment, 0).filter(|flags| flags & INTEGER_TAG != 0)
}
