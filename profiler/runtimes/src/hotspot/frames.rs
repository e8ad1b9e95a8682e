//! HotSpot's interpreted frames, which are all in the copy of the stack.
//!
//! The preload library logs each `Method` and its bytecode as if they were code. An interpreted frame has a pointer to
//! both, so the dump gives the frame its name and its line.

use std::rc::Rc;
use std::sync::Arc;

use jitperf_cfi::{Cfa, Frame, Saved};
use jitperf_code::{JitFunction, Module, ModuleId};
use jitperf_engine::{
    FrameReader, FrameRole, Gap, InterpretedFunction, LocatedCode, Location, ProcessAt, Stack, ThreadCopy,
};
use jitperf_unwind::{Memory, Rule};
use rustc_hash::FxHashMap;

use super::{ID, INTERPRETER, registers};
use crate::interface::names::starts_with_any;

/// How the names start of the stub that a resumed virtual thread returns to, and of the stub before it.
const RETURN_BARRIERS: &[&str] =
    &["cont_thaw", "cont_returnBarrier", "Cont thaw", "StubRoutines (continuation"];
/// Where an interpreted frame has its `Method`, in words below the frame pointer.
const METHOD_SLOT: u64 = 3;
/// No method's arguments and locals take this many bytes.
const LARGEST_FRAME: u64 = 1 << 20;
/// Bounds the memory for a program that goes on making classes.
const MOST_METHODS: usize = 100_000;

static UNKNOWN_METHODS: Gap = Gap {
    what: "have interpreted Java frames whose methods are not known",
    remedy: "give the JVM -Xcomp, which compiles every method; docs/runtimes.md says where they get names",
    fault_from_percent: Some(1),
};
static FROZEN_FRAMES: Gap = Gap {
    what: "are of resumed virtual threads, whose outer frames were in the heap and are missing",
    remedy: "for whole stacks, run the same code in platform threads",
    fault_from_percent: Some(1),
};

#[derive(Default)]
pub(super) struct HotSpotFrames {
    /// The methods that have been sampled, by their logged `Method` or their logged bytecode, and by file. A method has
    /// lines in several files if Kotlin has inlined functions into it.
    methods: FxHashMap<(ModuleId, Arc<str>), Rc<InterpretedFunction>>,
}

impl FrameReader for HotSpotFrames {
    /// Handles a sample that is taken while the interpreter builds a method's frame. Until that is done, the
    /// interpreter's own rule would describe the caller's frame, or no frame at all.
    fn innermost_frame(
        &mut self,
        thread: &ThreadCopy<'_>,
        process: &mut ProcessAt<'_>,
    ) -> Option<Rc<Location>> {
        let ThreadCopy { registers, stack } = thread;
        let cpu = registers.arch.cpu;
        let on_entry = registers::of(cpu)?.on_entry?;
        if !is_interpreter(&process.locate(registers.pc.inside())) {
            return None;
        }
        let method = self.method_at(process, registers.get(on_entry.method)?)?;
        let stack_pointer = registers.stack_pointer();
        let callers_stack_pointer = registers.get(on_entry.callers_stack_pointer)?;
        // At any other time, that register holds no address of the stack.
        if !(stack_pointer..stack_pointer.saturating_add(LARGEST_FRAME)).contains(&callers_stack_pointer) {
            return None;
        }

        let mut frame = Frame::new(Cfa::Offset(on_entry.callers_stack_pointer, 0));
        let frame_pointer = cpu.frame_pointer();
        let top_of_stack = stack.word(stack_pointer, cpu.word_size()).ok();
        if (stack_pointer..callers_stack_pointer).contains(&registers.get(frame_pointer)?) {
            frame.set(frame_pointer, Saved::AtRegister(frame_pointer, 0));
            frame.set(cpu.return_address(), Saved::AtRegister(frame_pointer, cpu.word_size().into()));
        } else if top_of_stack.is_some_and(|address| process.locate(address).module().is_some()) {
            frame.set(cpu.return_address(), Saved::AtRegister(cpu.stack_pointer(), 0));
        } else {
            frame.set(cpu.return_address(), Saved::InRegister(on_entry.return_address));
        }
        Some(Rc::new(method.at_line(0).with_rule(Rule::call(cpu, &frame))))
    }

    fn expand(&mut self, stack: &mut Stack, thread: &ThreadCopy<'_>, process: &mut ProcessAt<'_>) {
        self.name_interpreted_frames(stack, thread, process);
        end_at_frozen_frames(stack);
    }

    fn gap_in(&self, stack: &Stack) -> Option<&'static Gap> {
        // The innermost frame may be half built, which is no fault.
        let mut callers = stack.frames.iter().skip(1);
        callers.any(|frame| role_of(frame) == FrameRole::DispatchLoop).then_some(&UNKNOWN_METHODS)
    }
}

impl HotSpotFrames {
    /// Puts the methods in place of the interpreter. A frame whose method is not known stays as it is.
    fn name_interpreted_frames(
        &mut self,
        stack: &mut Stack,
        thread: &ThreadCopy<'_>,
        process: &ProcessAt<'_>,
    ) {
        let cpu = thread.registers.arch.cpu;
        let Some(layout) = registers::of(cpu) else { return };
        for depth in 0..stack.frames.len() {
            if !is_interpreter(&stack.frames[depth]) {
                continue;
            }
            let Some(frame_pointer) = stack.frame_pointer_at(depth) else { continue };
            let read_slot = |slot: u64| {
                let address = frame_pointer.checked_sub(slot * u64::from(cpu.word_size()))?;
                thread.stack.word(address, cpu.word_size()).ok()
            };
            let Some(method) = read_slot(METHOD_SLOT).and_then(|address| self.method_at(process, address))
            else {
                continue;
            };
            // The frame's own pointer to the bytecode is written only at calls. In the innermost frame it would give
            // an earlier line.
            let bytecode_pointers = if depth == 0 {
                [thread.registers.get(layout.bytecode), None]
            } else {
                layout.bytecode_slots.map(read_slot)
            };
            let mut pointers = bytecode_pointers.into_iter().flatten();
            let with_line = pointers.find_map(|address| self.frame_at_bytecode(process, &method, address));
            stack.frames[depth] = with_line.unwrap_or_else(|| method.at_line(0));
        }
    }

    /// The method whose `Method` is at this address.
    fn method_at(&mut self, process: &ProcessAt<'_>, address: u64) -> Option<Rc<InterpretedFunction>> {
        let logged = process.bytecode_at(address).filter(|logged| logged.start == address)?;
        let (file, _) = logged.function.line_at(0).unwrap_or_default();
        Some(self.method_of(&logged.function, file))
    }

    /// The frame with the line of the bytecode at `address`, if that bytecode is the method's.
    fn frame_at_bytecode(
        &mut self,
        process: &ProcessAt<'_>,
        method: &InterpretedFunction,
        address: u64,
    ) -> Option<Rc<Location>> {
        let bytecode = process.bytecode_at(address)?;
        if bytecode.function.name() != method.name() {
            return None;
        }
        let (file, line) = bytecode.function.line_at((address - bytecode.start) as u32).unwrap_or_default();
        Some(self.method_of(&bytecode.function, file).at_line(line))
    }

    fn method_of(&mut self, logged: &Arc<JitFunction>, file: Arc<str>) -> Rc<InterpretedFunction> {
        if self.methods.len() >= MOST_METHODS {
            self.methods.clear();
        }
        let method = self.methods.entry((logged.id(), file)).or_insert_with_key(|(_, file)| {
            let rows = logged.lines();
            let lines = rows.iter().filter(|row| *row.file == **file).map(|row| row.line);
            Rc::new(InterpretedFunction::new(&logged.name(), file, lines, logged.machine()))
        });
        Rc::clone(method)
    }
}

/// Ends the stack of a resumed virtual thread where its outer frames are still in the heap. The frames beyond that are
/// the carrier thread's, which did not call the inner ones.
fn end_at_frozen_frames(stack: &mut Stack) {
    for depth in 1..stack.frames.len() {
        let (callee, caller) = (&stack.frames[depth - 1], &stack.frames[depth]);
        let is_barrier =
            matches!(caller.code, LocatedCode::Jit { .. }) && role_of(caller) == FrameRole::ReturnBarrier;
        if is_barrier && !matches!(callee.code, LocatedCode::Native(..)) {
            stack.end_early(depth, &FROZEN_FRAMES);
            return;
        }
    }
}

fn is_interpreter(location: &Location) -> bool {
    matches!(location.code, LocatedCode::Jit { .. }) && role_of(location) == FrameRole::DispatchLoop
}

fn role_of(location: &Location) -> FrameRole {
    if !location.is_generated() {
        return FrameRole::Ordinary;
    }
    location.role_in(ID, || match location.raw_name() {
        Some(name) if name == INTERPRETER => FrameRole::DispatchLoop,
        Some(name) if starts_with_any(&name, RETURN_BARRIERS) => FrameRole::ReturnBarrier,
        _ => FrameRole::Ordinary,
    })
}
