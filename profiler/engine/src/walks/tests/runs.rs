//! Walks that have runs in place of anchors.
//!
//! In a walk, `|` starts a run, and each frame has stored the position 4. After a physical frame, `:A` says that a register
//! has that position in the function `A`, and `:A9` that it has the position 9.

use jitperf_sampler::{ChainStyle, WalkEntry, WalkOutcome};
use jitperf_unwind::Registers;

use super::*;
use crate::LocatedCode;

const STORED: u32 = 4;
const IN_REGISTER: ChainStyle = ChainStyle {
    dispatch_loop: 0,
    position_is_next: false,
    keeps_position_in_register: true,
    may_be_of_another_thread: false,
};

fn with_registers(frames: &str, verdict: Verdict) -> Stack {
    /// The kernel's numbers for rbx and rsp.
    const RBX: u8 = 1;
    const RSP: u8 = 7;
    let names: Vec<_> = frames.split_whitespace().map(|frame| frame.split(':').next().unwrap()).collect();
    let mut stack = physical(&names.join(" "), verdict);
    for (depth, frame) in frames.split_whitespace().enumerate() {
        let Some((_, position)) = frame.split_once(':') else { continue };
        let value = code_of(position.as_bytes()[0]) + position[1..].parse().unwrap_or(u64::from(STORED));
        let value_of = |number| Some(if number == RBX { value } else { u64::from(number == RSP) });
        stack.positions[depth].registers = Some(stack.registers.len());
        stack.registers.push(Registers::sampled(machine().arch(false).unwrap(), value_of).unwrap());
    }
    stack
}

fn with_runs(walk: &str, style: ChainStyle) -> Walks {
    let entries = walk.split_whitespace().map(|entry| match entry {
        "|" => WalkEntry::Run(u64::MAX),
        _ => WalkEntry::Frame { code: entry.as_bytes()[0].into(), offset: STORED },
    });
    with_entries([WalkEntry::Style(style)].into_iter().chain(entries), WalkOutcome::Whole)
}

fn result(frames: &str, walk: &str) -> Stack {
    spliced(with_registers(frames, WHOLE), with_runs(walk, IN_REGISTER))
}

fn innermost_line(stack: &Stack) -> Option<u32> {
    let LocatedCode::Interpreted { function, offset } = &stack.frames[0].code else {
        panic!("not interpreted")
    };
    Some(function.line_at(*offset)?.1)
}

#[test]
fn without_evidence_runs_and_loops_are_matched_in_order() {
    assert_eq!(names(&result("leaf loop sort loop main", "| A B | C D")), "leaf A B sort C D main");
}

#[test]
fn a_loop_that_has_not_begun_its_frame_stays() {
    assert_eq!(names(&result("loop sort loop:C main", "| C D")), "loop sort C D main");
}

#[test]
fn a_frame_that_has_not_got_its_loop_is_left_out() {
    assert_eq!(names(&result("call sort loop:C main", "| A | C D")), "call sort C D main");
}

#[test]
fn a_run_that_has_lost_its_loop_to_a_yield_follows_its_callee() {
    assert_eq!(names(&result("loop:A resume loop:C main", "| A | B | C D")), "A B resume C D main");
}

#[test]
fn the_root_of_a_fiber_is_not_shown_as_the_caller_of_the_frames_that_have_resumed_it() {
    let stack = result("loop:A fiber_root", "| A | B C");
    assert_eq!((names(&stack).as_str(), stack.walk), ("A B C", WalkState::Bridged));
}

#[test]
fn the_innermost_line_is_that_of_the_register() {
    assert_eq!(innermost_line(&result("loop:A9 main", "| A B")), Some(10));
    assert_eq!(innermost_line(&result("loop main", "| A B")), Some(STORED + 1));
    // A register that has the start of the bytecode is no position.
    assert_eq!(innermost_line(&result("loop:A0 main", "| A B")), Some(STORED + 1));
}

#[test]
fn a_new_frame_is_left_out_while_the_loop_is_still_in_its_caller() {
    let mut walks = with_runs("| A B", IN_REGISTER);
    walks.position_registers = {
        let mut earlier = with_runs("| A B", IN_REGISTER);
        join(&mut earlier, SAMPLE_TIME, MOMENT.instruction_pointer);
        earlier.splice(TID, &mut with_registers("loop:A9 main", WHOLE), &FakeProcess);
        earlier.position_registers
    };
    assert_eq!(names(&spliced(with_registers("loop:B main", WHOLE), walks)), "B main");
}

#[test]
fn compiled_code_is_its_function_and_has_no_line() {
    let stack = result("jit loop main", "| A B");
    assert_eq!((names(&stack).as_str(), innermost_line(&stack)), ("A B main", None));
    let is_interpreted = |frame: &Location| matches!(&frame.code, LocatedCode::Interpreted { function, .. } if function.is_interpreted());
    assert!(!is_interpreted(&stack.frames[0]) && is_interpreted(&stack.frames[1]));
}

#[test]
fn a_thread_without_a_loop_gets_no_frames_that_may_be_stale_or_of_another_thread() {
    let declared = ChainStyle { dispatch_loop: 1, ..IN_REGISTER };
    let shared = ChainStyle { may_be_of_another_thread: true, ..IN_REGISTER };
    for (style, verdict) in [(declared, WHOLE), (shared, WHOLE), (shared, CUT)] {
        assert_eq!(names(&spliced(physical("leaf worker", verdict), with_runs("| A", style))), "leaf worker");
    }
    assert_eq!(names(&spliced(physical("leaf callee", CUT), with_runs("| A", declared))), "leaf callee A");
}

#[test]
fn a_loop_without_any_frame_counts_as_dropped() {
    assert_eq!(result("loop main", "").walk, WalkState::Dropped);
}
