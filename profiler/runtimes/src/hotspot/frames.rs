//! HotSpot's interpreted frames, as far as they are in the copy of the stack.
//!
//! The preload library logs each `Method` and its bytecode as if they were code. An interpreted frame has a pointer to
//! both, so the dump gives the frame its name and its line.

use std::rc::Rc;

use jitperf_cfi::{Cfa, Frame, Saved};
use jitperf_engine::{FrameReader, FrameRole, Gap, Location, ProcessAt, Stack, ThreadCopy};
use jitperf_unwind::{Memory, Rule};

use super::methods::Methods;
use super::registers::{self, METHOD_SLOT};
use super::roles::{is_interpreter, role_of};
use super::virtual_threads;

/// No method's arguments and locals take this many bytes.
const LARGEST_FRAME: u64 = 1 << 20;

static UNKNOWN_METHODS: Gap = Gap {
    what: "have interpreted Java frames whose methods are not known",
    remedy: "give the JVM -Xcomp, which compiles every method; docs/runtimes.md says where they get names",
    fault_from_percent: Some(1),
};

#[derive(Default)]
pub(super) struct HotSpotFrames {
    methods: Methods,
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
        let method = self.methods.at(process, registers.get(on_entry.method)?)?;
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
        virtual_threads::complete(stack, thread.registers.arch, &mut self.methods, process);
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
            let Some(method) = read_slot(METHOD_SLOT).and_then(|address| self.methods.at(process, address))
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
            stack.frames[depth] = self.methods.frame(process, &method, bytecode_pointers);
        }
    }
}
