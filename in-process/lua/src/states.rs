//! Finds the states that a thread is running. A state is a coroutine, or the main thread of one Lua.
//!
//! No variable leads to a state, but the native stack holds a pointer to each that is running. Each protected call and
//! each resumption keeps its jump buffer on that stack. So the address of a state's buffer shows which thread runs the
//! state, and which state has resumed which.

use std::ops::ControlFlow;

use jitperf_chain::{Chain, Chains, Memory, Thread};

use crate::{CALL_STATUS, CIST_C};

/// The fields of a `lua_State`.
const TYPE: u64 = 8;
const STATUS: u64 = 10;
const TOP: u64 = 16;
const GLOBAL: u64 = 24;
pub(crate) const CI: u64 = 32;
const STACK_LAST: u64 = 40;
pub(crate) const STACK: u64 = 48;
const ERROR_JUMP: u64 = 88;
const BASE_CI: u64 = 96;
/// The field of a `global_State`.
const MAIN_THREAD: u64 = 264;
const LUA_TTHREAD: u8 = 8;
const LUA_OK: u8 = 0;

/// A state that has frames, and has neither yielded nor failed.
#[derive(Clone, Copy)]
struct RunningState {
    address: u64,
    innermost_frame: u64,
    /// The address of the jump buffer, or 0 if the host has called the state without protection.
    jump_buffer: u64,
    is_main: bool,
}

impl RunningState {
    /// Returns `None` unless there is such a state at `address`.
    fn at(memory: &mut Memory, address: u64) -> Option<Self> {
        if memory.byte(address, TYPE)? != LUA_TTHREAD || memory.byte(address, STATUS)? != LUA_OK {
            return None;
        }
        let innermost_frame = memory.word(address, CI)?;
        let has_stack = memory.word(address, STACK)? < memory.word(address, STACK_LAST)?
            && memory.word(address, TOP)? != 0;
        if innermost_frame == address + BASE_CI || !has_stack {
            return None;
        }
        let global = memory.word(address, GLOBAL)?;
        let main = memory.word(global, MAIN_THREAD)?;
        if memory.byte(main, TYPE)? != LUA_TTHREAD || memory.word(main, GLOBAL)? != global {
            return None;
        }
        Some(Self {
            address,
            innermost_frame,
            jump_buffer: memory.word(address, ERROR_JUMP)?,
            is_main: main == address,
        })
    }

    /// Frames are linked, so `first` is free to keep the jump buffer.
    fn chain(self) -> Chain {
        Chain { coroutine: self.address, top: self.innermost_frame, first: self.jump_buffer }
    }

    fn is_in_c_function(self, memory: &mut Memory) -> Option<bool> {
        Some(u64::from(memory.byte(self.innermost_frame, CALL_STATUS as u64)?) & CIST_C != 0)
    }
}

pub(crate) fn find_running(memory: &mut Memory, thread: &mut Thread, chains: &mut Chains) -> Option<()> {
    let stack = thread.stack_pointer()..thread.stack_top;
    match RunningState::at(memory, thread.root) {
        Some(main) if main.is_main && stack.contains(&main.jump_buffer) => {
            // Only a C function can resume another state.
            if main.is_in_c_function(memory)? {
                search(memory, thread, main.jump_buffer, chains);
            }
            chains.push(main.chain())
        }
        _ => {
            thread.search_sparingly(|thread| {
                thread.stack_top = search(memory, thread, u64::MAX, chains);
                thread.root = chains.as_mut_slice().last()?.coroutine;
                Some(())
            });
            Some(())
        }
    }
}

/// Adds the states whose jump buffers lie on the stack below `end`, innermost first. A search without an end also adds a
/// main state that has no buffer. Returns the address at which the search has ended.
fn search(memory: &mut Memory, thread: &Thread, end: u64, chains: &mut Chains) -> u64 {
    let mut unprotected = None;
    let searched_end = thread.search_stack(memory, end, |memory, word| {
        match RunningState::at(memory, word) {
            Some(state) if (thread.stack_pointer()..end).contains(&state.jump_buffer) => {
                _ = chains.push(state.chain())
            }
            Some(state) if state.jump_buffer == 0 && end == u64::MAX => _ = unprotected.get_or_insert(state),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    // A buffer beyond the end is on another thread's stack.
    chains.retain(|chain| chain.first < searched_end);
    chains.as_mut_slice().sort_unstable_by_key(|chain| chain.first);
    if let Some(state) = unprotected {
        chains.push(state.chain());
    }
    searched_end
}
