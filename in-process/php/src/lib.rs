//! Where PHP 8 keeps its frames, names and lines.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod layout;
mod op_array;

use jitperf_chain::{
    AddressSpace, Chain, Chains, Declaration, Description, Frame, FrameFunction, Function, LoadedBinary,
    Memory, Route, Test, Thread, Vm, VmTraits, WalkRefusal,
};

use crate::layout::Layout;

/// The id of the runtime.
pub const ID: &str = "php";
/// No symbol tells the version before 8.3, but every build has a constant that starts with this text.
const IDENTIFICATION: &str = "X-Powered-By: PHP/";

/// The fields of a `zend_execute_data`, which is a frame.
const OPLINE: usize = 0;
const FUNC: usize = 24;
const THIS: u64 = 32;
const CALL_INFO: usize = 40;
const PREV_EXECUTE_DATA: usize = 48;
const ZEND_CALL_TOP: u64 = 1 << 17;

/// The fields of a `zend_generator`.
const GENERATOR_FRAME: u64 = 56;
const DELEGATE: u64 = 152;

/// PHP in one address space.
pub struct Php {
    declaration: Declaration,
    layout: &'static Layout,
    /// The address of `executor_globals`.
    globals: u64,
    found_at: u64,
}

impl Php {
    /// Returns `None` if the binary does not hold PHP.
    pub fn identify(space: &AddressSpace, binary: &dyn LoadedBinary) -> Option<Result<Self, WalkRefusal>> {
        binary.symbol(c"zend_execute")?;
        Some(Self::examine(space, binary))
    }

    fn examine(space: &AddressSpace, binary: &dyn LoadedBinary) -> Result<Self, WalkRefusal> {
        let unknown = |cause: &str| WalkRefusal::Unknown(cause.into());
        let text = binary.find_text(IDENTIFICATION).ok_or_else(|| unknown("it does not tell its version"))?;
        let version = jitperf_chain::read_version(space, binary, text + IDENTIFICATION.len() as u64)?;
        let layout =
            layout::of(version).ok_or_else(|| jitperf_chain::unknown_version(version, "8.0 to 8.5"))?;
        let globals =
            binary.symbol(c"executor_globals").ok_or_else(|| unknown("it is a thread-safe build"))?;

        let mut declaration = Declaration::new(0);
        declaration.top = Route::field(layout.current_execute_data);
        declaration.previous = Route::field(PREV_EXECUTE_DATA);
        declaration.position = Route::field(OPLINE);
        declaration.is_entry = Test::has_bits(Route::field(CALL_INFO).sized(4), ZEND_CALL_TOP);
        Ok(Self { declaration, layout, globals, found_at: jitperf_chain::now() })
    }
}

impl Vm for Php {
    fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    fn traits(&self) -> VmTraits {
        VmTraits {
            runtime: ID,
            found_at: self.found_at,
            pointer_size: 8,
            always_has_position: false,
            keeps_position_in_register: true,
            has_one_root: true,
        }
    }

    /// The frames of a fiber lead on to those that have resumed it, so there is one chain.
    fn find_chains(&self, memory: &mut Memory, _: &mut Thread, chains: &mut Chains) -> Option<()> {
        chains.push(Chain::of(&self.declaration, memory, self.globals)?)
    }

    fn function_of(&self, memory: &mut Memory, frame: Frame) -> Option<FrameFunction> {
        let function = memory.word(frame.address, FUNC as u64)?;
        if function == 0 {
            return Some(FrameFunction::Absent);
        }
        // A fiber that is being suspended has been cut off from the frames that have resumed it.
        let is_outermost = memory.word(frame.address, PREV_EXECUTE_DATA as u64)? == 0;
        if is_outermost && op_array::is_bottom_of_fiber(memory, function)? {
            return Some(FrameFunction::Detached);
        }
        op_array::at(self.layout, memory, function)
    }

    fn describe(
        &self,
        memory: &mut Memory,
        function: &Function,
        description: &mut Description,
    ) -> Option<()> {
        op_array::describe(self.layout, memory, function, description)
    }

    /// The generators that wait in `yield from` are not linked. One frame inside the outermost of them stands for all.
    fn visit_frames_behind(
        &self,
        memory: &mut Memory,
        frame: u64,
        visit: &mut dyn FnMut(u64) -> Option<()>,
    ) -> Option<()> {
        let mut generator = memory.word(frame, THIS)?;
        if frame != generator.wrapping_add(self.layout.execute_fake) || memory.word(frame, FUNC as u64)? != 0
        {
            return Some(());
        }
        loop {
            // The generator without a delegate is running, and is in the chain.
            let delegate = memory.word(generator, DELEGATE)?;
            if delegate == 0 {
                return Some(());
            }
            visit(memory.word(generator, GENERATOR_FRAME)?)?;
            generator = delegate;
        }
    }
}
