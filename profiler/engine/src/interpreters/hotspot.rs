//! HotSpot's interpreted frames, which are all in the copy of the stack.
//!
//! The preload library logs each `Method` and its bytecode as if they were code. A frame has a pointer to both.

use std::rc::Rc;
use std::sync::Arc;

use jitperf_cfi::{Cfa, Frame, Saved};
use jitperf_code::{Function, Module, ModuleId};
use jitperf_unwind::{HotSpot, Memory, Registers, Rule, StackCopy};
use rustc_hash::FxHashMap;

use super::Routine;
use crate::location::Naming;
use crate::stack::Moment;
use crate::{Code, Location, Stack};

/// How the names start of the stub that a resumed virtual thread returns to, and of the one before it.
pub(crate) const BARRIERS: [&str; 4] =
    ["cont_thaw", "cont_returnBarrier", "Cont thaw", "StubRoutines (continuation"];
/// In words below the frame pointer.
const METHOD_SLOT: u64 = 3;
/// Bounds the memory for a program that goes on making classes.
const MOST_ROUTINES: usize = 100_000;

/// The methods that have been sampled, by their `Method` or their bytecode.
#[derive(Default)]
pub(crate) struct Methods(FxHashMap<ModuleId, Rc<Routine>>);

impl Methods {
    fn routine(&mut self, function: &Arc<Function>) -> Rc<Routine> {
        if self.0.len() >= MOST_ROUTINES {
            self.0.clear();
        }
        Rc::clone(self.0.entry(function.id()).or_insert_with(|| {
            let rows = function.lines();
            let file = rows.first().map_or("", |row| &row.file);
            Rc::new(Routine::new(&function.name(), file, rows.iter().map(|row| row.line), function.machine()))
        }))
    }
}

fn is_interpreter(location: &Location) -> bool {
    matches!(location.code, Code::Jit { .. }) && location.naming() == Naming::JavaInterpreter
}

fn method_at(moment: &mut Moment<'_>, address: u64) -> Option<Rc<Routine>> {
    let method = moment.process.bytecode_at(address, moment.time).filter(|it| it.start == address)?;
    Some(moment.process.java_methods.routine(&method.function))
}

/// The frame of `method` whose bytecode is at `address`, if that is so.
fn position(moment: &mut Moment<'_>, method: &Routine, address: u64) -> Option<Rc<Location>> {
    let bytecode = moment.process.bytecode_at(address, moment.time)?;
    let routine = moment.process.java_methods.routine(&bytecode.function);
    let line = bytecode.function.line_at((address - bytecode.start) as u32).map_or(0, |(_, line)| line);
    (routine.function().name() == method.function().name()).then(|| routine.at(line))
}

/// The leaf of a sample that is taken while the interpreter builds a method's frame. Until that is done, the
/// interpreter's own rule would describe the caller's frame, or none.
pub(crate) fn entered_method(
    registers: &Registers,
    copy: &StackCopy<'_>,
    moment: &mut Moment<'_>,
) -> Option<Rc<Location>> {
    let (cpu, layout) = (registers.arch.cpu, registers.arch.hotspot.as_ref()?);
    if !moment.process.has_logs() || !is_interpreter(&moment.locate(registers.pc.inside())) {
        return None;
    }
    let method = method_at(moment, registers.get(layout.entered_method)?)?;
    let (sp, fp, word) = (registers.stack_pointer(), cpu.frame_pointer(), i32::from(cpu.word_size()));
    // At other times this register holds no address of the stack.
    let sender =
        registers.get(layout.sender_stack_pointer?).filter(|it| (sp..sp + (1 << 20)).contains(it))?;
    let frame = Frame::new(Cfa::Offset(layout.sender_stack_pointer?, 0));
    let mut is_code = |address: Option<u64>| address.is_some_and(|it| moment.locate(it).module().is_some());
    let frame = if (sp..sender).contains(&registers.get(fp)?) {
        frame.with(fp, Saved::AtRegister(fp, 0)).with(cpu.return_address(), Saved::AtRegister(fp, word))
    } else if is_code(copy.word(sp, cpu.word_size()).ok()) {
        frame.with(cpu.return_address(), Saved::AtRegister(cpu.stack_pointer(), 0))
    } else {
        frame.with(cpu.return_address(), Saved::InRegister(layout.held_return_address))
    };
    Some(Rc::new(method.at(0).with_rule(Rule::call(cpu, &frame))))
}

/// Puts the methods in place of the interpreter. A frame whose method is not known stays as it is.
pub(crate) fn name_frames(
    stack: &mut Stack,
    leaf: &Registers,
    copy: &StackCopy<'_>,
    moment: &mut Moment<'_>,
) {
    let Some(HotSpot { bytecode, bytecode_slots, .. }) = &leaf.arch.hotspot else { return };
    let word = leaf.arch.cpu.word_size();
    for (depth, (frame, anchor)) in stack.frames.iter_mut().zip(&stack.anchors).enumerate() {
        let Some(fp) = anchor.frame_pointer.filter(|_| is_interpreter(frame)) else { continue };
        let slot = |index: &u64| copy.word(fp.checked_sub(index * u64::from(word))?, word).ok();
        let Some(method) = slot(&METHOD_SLOT).and_then(|address| method_at(moment, address)) else {
            continue;
        };
        // The frame's own pointer is written only at calls, so in the leaf it would give an earlier line.
        let running = leaf.get(*bytecode).filter(|_| depth == 0);
        let mut pointers =
            running.into_iter().chain(bytecode_slots.iter().filter(|_| depth > 0).filter_map(slot));
        *frame = pointers.find_map(|it| position(moment, &method, it)).unwrap_or_else(|| method.at(0));
    }
}

/// Whether the stack is a resumed virtual thread's, whose outer frames are still in the heap. If so, it is made to
/// end there: what follows is the carrier's stack, which did not call these frames.
pub(crate) fn end_at_frozen_frames(stack: &mut Stack) -> bool {
    let is_barrier = |pair: &[Rc<Location>]| {
        matches!(pair[1].code, Code::Jit { .. })
            && pair[1].naming() == Naming::ReturnBarrier
            && !matches!(pair[0].code, Code::Native(..))
    };
    stack.frames.windows(2).position(is_barrier).inspect(|&callee| stack.truncate(callee + 1)).is_some()
}
