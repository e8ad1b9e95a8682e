//! Where Lua 5.4 keeps its frames, names and lines. The offsets are the same in all releases from 5.4.3 on.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod proto;
mod states;

use jitperf_chain::{
    AddressSpace, Chains, Declaration, Description, Frame, FrameFunction, Function, LoadedBinary, Memory,
    Route, Test, Thread, Vm, VmTraits, WalkRefusal,
};

/// The id of the runtime.
pub const ID: &str = "lua";
/// From 5.2 on, the constant `lua_ident` starts with this text and the version.
const IDENTIFICATION: &str = "$LuaVersion: Lua ";

/// The fields of a `CallInfo`, which is a frame.
const FUNC: usize = 0;
const PREVIOUS: usize = 16;
const SAVED_PC: usize = 32;
const CALL_STATUS: usize = 62;
/// The bits of `callstatus`.
const CIST_C: u64 = 2;
const CIST_FRESH: u64 = 4;

/// Lua in one address space.
pub struct Lua {
    declaration: Declaration,
    found_at: u64,
}

impl Lua {
    /// Returns `None` if the binary does not hold Lua.
    pub fn identify(space: &AddressSpace, binary: &dyn LoadedBinary) -> Option<Result<Self, WalkRefusal>> {
        let text = binary.symbol(c"lua_ident").or_else(|| binary.find_text(IDENTIFICATION))?;
        if space
            .word(text, 0)
            .is_some_and(|start| !IDENTIFICATION.as_bytes().starts_with(&start.to_le_bytes()))
        {
            return Some(Err(WalkRefusal::Unknown("it is older than Lua 5.2".into())));
        }
        let version = jitperf_chain::read_version(space, binary, text + IDENTIFICATION.len() as u64);
        Some(version.and_then(|version| match version {
            [5, 4, (3..)] => Ok(Self { declaration: declaration(), found_at: jitperf_chain::now() }),
            _ => Err(jitperf_chain::unknown_version(version, "5.4.3 and the later releases of 5.4")),
        }))
    }
}

fn declaration() -> Declaration {
    let mut declaration = Declaration::new(0);
    declaration.top = Route::field(states::CI as usize);
    declaration.previous = Route::field(PREVIOUS);
    declaration.position = Route::field(SAVED_PC);
    declaration.position_is_next = true;
    declaration.is_entry = Test::has_bits(Route::field(CALL_STATUS).sized(2), CIST_FRESH);
    declaration.is_native = Test::has_bits(Route::field(CALL_STATUS).sized(2), CIST_C);
    declaration
}

impl Vm for Lua {
    fn declaration(&self) -> &Declaration {
        &self.declaration
    }

    fn traits(&self) -> VmTraits {
        VmTraits {
            runtime: ID,
            found_at: self.found_at,
            pointer_size: 8,
            always_has_position: true,
            keeps_position_in_register: true,
            has_one_root: false,
        }
    }

    fn find_chains(&self, memory: &mut Memory, thread: &mut Thread, chains: &mut Chains) -> Option<()> {
        states::find_running(memory, thread, chains)
    }

    fn function_of(&self, memory: &mut Memory, frame: Frame) -> Option<FrameFunction> {
        /// No stack has so many bytes, and no stack lies at so low an address.
        const LARGEST_OFFSET: u64 = 1 << 22;
        let mut slot = memory.word(frame.address, FUNC as u64)?;
        // While a stack is being resized, from 5.4.6 on, its frames have offsets in place of pointers.
        if slot < LARGEST_OFFSET {
            slot = slot.checked_add(memory.word(frame.coroutine, states::STACK)?)?;
        }
        proto::of_value(memory, slot).map(FrameFunction::Decoded)
    }

    fn describe(
        &self,
        memory: &mut Memory,
        function: &Function,
        description: &mut Description,
    ) -> Option<()> {
        proto::describe(memory, function, description)
    }
}
