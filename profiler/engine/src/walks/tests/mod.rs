//! Joins made-up walks to made-up stacks.
//!
//! A stack is written as its names, innermost first. A physical frame called `loop` is a dispatch loop, and each walked
//! function has a capital letter for its name. In a walk, `@2` is an anchor in the physical frame at depth 2.

mod runs;

use std::cell::OnceCell;
use std::rc::Rc;

use jitperf_perf_data::{Event, Origin, Record, SampleBuilder, Task, Verdict};
use jitperf_sampler::{CodeDescription, CodeHeader, MessageBuilder, SampleMoment, WalkEntry, WalkOutcome};

use super::{Bytecode, Join, LineRun, WalkState, WalkedProcess, Walks};
use crate::stack::FramePosition;
use crate::tests::world::{machine, schema};
use crate::{FrameRole, InterpretedFunction, Location, Placement, Stack};

const TID: u32 = 10;
const SAMPLE_TIME: u64 = 1000;
const FRAME_SIZE: u64 = 0x100;
const CODE_SIZE: u32 = 16;
/// When and where the walker has read the thread, just after the sample.
const MOMENT: SampleMoment =
    SampleMoment { time: SAMPLE_TIME + 10, instruction_pointer: 0x4000, stack_pointer: 0x8000 };
const WALK_END: u64 = SAMPLE_TIME + 20;

const WHOLE: Verdict = Verdict { is_whole: true, is_cut: false, by_frame_pointer: false, is_inferred: false };
const CUT: Verdict = Verdict { is_whole: false, is_cut: true, ..WHOLE };

thread_local! {
    /// All stacks of a test have the same dispatch loop.
    static LOOP: OnceCell<Rc<Location>> = const { OnceCell::new() };
}

fn stack_pointer_at(depth: i64) -> u64 {
    MOMENT.stack_pointer.wrapping_add_signed(depth * FRAME_SIZE as i64)
}

fn physical(names: &str, verdict: Verdict) -> Stack {
    let mut stack = Stack { verdict: Some(verdict), stack_pointer: MOMENT.stack_pointer, ..Stack::default() };
    for (depth, name) in (0..).zip(names.split_whitespace()) {
        let new_frame = || InterpretedFunction::new(name, "", [], machine().elf_machine()).at_line(0);
        stack.frames.push(if name == "loop" {
            LOOP.with(|frame| Rc::clone(frame.get_or_init(new_frame)))
        } else {
            new_frame()
        });
        stack
            .positions
            .push(FramePosition { stack_pointer: stack_pointer_at(depth), ..FramePosition::default() });
    }
    stack
}

struct FakeProcess;

impl WalkedProcess for FakeProcess {
    fn elf_machine(&self) -> u16 {
        machine().elf_machine()
    }

    /// Each byte of a function has a line of its own.
    fn read_bytecode(&self, code: &CodeDescription<'_>) -> Option<Bytecode> {
        let lines = LineRun::from_starts((0..CODE_SIZE).map(|offset| (offset, offset + 1)));
        Some(Bytecode { name: code.name(), file: "file".into(), lines })
    }

    fn bytecode_at(&self, _: u64) -> Option<Placement> {
        None
    }

    fn role_of(&self, location: &Location, _: u64) -> FrameRole {
        match location.raw_name().as_deref() {
            Some("loop") => FrameRole::DispatchLoop,
            Some("jit") => FrameRole::CompiledCode,
            Some("trampoline") => FrameRole::Trampoline,
            _ => FrameRole::Ordinary,
        }
    }
}

/// The address of a function's bytecode.
fn code_of(letter: u8) -> u64 {
    u64::from(letter) << 20
}

/// Walks that know the functions `A` to `D`, and have one walk.
fn walked(entries: &str, outcome: WalkOutcome) -> Walks {
    let entries = entries.split_whitespace().map(|entry| match entry.strip_prefix('@') {
        Some(depth) => WalkEntry::Anchor(stack_pointer_at(depth.parse().unwrap()) + 8),
        None => WalkEntry::Frame { code: entry.as_bytes()[0].into(), offset: 0 },
    });
    with_entries(entries, outcome)
}

fn with_entries(entries: impl IntoIterator<Item = WalkEntry>, outcome: WalkOutcome) -> Walks {
    let mut walks = Walks::default();
    let mut message = MessageBuilder::default();
    for letter in b'A'..=b'D' {
        let id = letter.into();
        message.start_code(CodeHeader {
            id,
            start: code_of(letter),
            size: CODE_SIZE,
            ..CodeHeader::default()
        });
        message.add_array(1, 1)[0] = letter;
        message.add_array(1, 0);
        message.add_array(1, 0);
        walks.code.add(id, message.finish(), 0);
    }
    message.start_walk(TID, MOMENT, WALK_END, outcome);
    entries.into_iter().for_each(|entry| message.add_entry(entry));
    let record = Record { bytes: message.finish().to_vec().into(), time: 0, offset: 0 };
    walks.receive(&record, WALK_END);
    walks
}

/// Joins a sample that expects a walk.
fn join(walks: &mut Walks, time: u64, instruction: u64) -> Join {
    let schema = schema();
    let mut bytes = Vec::new();
    SampleBuilder::new(&schema.attrs()[0], Task { pid: TID, tid: TID }, time)
        .ip(instruction)
        .origin(Origin { is_walked: true, ..Origin::default() })
        .write(&mut bytes);
    let record = Record { bytes: bytes.into(), time, offset: 0 };
    let Event::Sample(sample) = schema.event(&record) else { panic!("no sample") };
    walks.join(&sample)
}

fn spliced(mut stack: Stack, mut walks: Walks) -> Stack {
    assert!(matches!(join(&mut walks, SAMPLE_TIME, MOMENT.instruction_pointer), Join::Done));
    walks.splice(TID, &mut stack, &FakeProcess);
    stack
}

fn names(stack: &Stack) -> String {
    let names: Vec<_> = stack.frames.iter().map(|frame| frame.raw_name().unwrap()).collect();
    names.join(" ")
}

/// The names after a whole walk has been spliced into a whole stack.
fn whole_result(physical_frames: &str, walk: &str) -> String {
    let stack = spliced(physical(physical_frames, WHOLE), walked(walk, WalkOutcome::Whole));
    assert_eq!(stack.walk, WalkState::Spliced);
    assert!(stack.verdict.unwrap().is_whole);
    names(&stack)
}

#[test]
fn each_run_of_frames_replaces_the_loop_that_has_its_anchor() {
    assert_eq!(whole_result("leaf loop sort loop main", "A B @1 C D @3"), "leaf A B sort C D main");
}

#[test]
fn a_frame_that_has_an_anchor_and_is_no_loop_stays() {
    assert_eq!(whole_result("leaf stripped main", "A @1"), "leaf stripped A main");
}

#[test]
fn frames_whose_anchor_is_on_another_stack_are_left_out() {
    assert_eq!(whole_result("leaf loop main", "A @-5 B @1 C @50"), "leaf B main");
}

#[test]
fn trampolines_give_way_to_the_walked_frames() {
    assert_eq!(whole_result("loop trampoline main", "A @0"), "A main");
}

#[test]
fn without_anchors_each_loop_runs_one_function() {
    assert_eq!(whole_result("leaf loop call loop main", "A B"), "leaf A call B main");
    // The innermost loop has not begun its function.
    assert_eq!(whole_result("loop call loop main", "A"), "loop call A main");
}

#[test]
fn if_the_counts_disagree_the_frames_between_the_loops_are_left_out() {
    assert_eq!(whole_result("leaf loop call loop main", "A B C"), "leaf A B C main");
    assert_eq!(whole_result("leaf loop loop call loop main", "A"), "leaf A main");
}

#[test]
fn a_thread_that_runs_no_interpreted_code_keeps_its_stack() {
    assert_eq!(whole_result("leaf loop main", ""), "leaf loop main");
}

#[test]
fn a_whole_walk_bridges_a_stack_that_is_cut() {
    for (walk, expected) in [("A @1 B @50 C @60", "leaf A call B C"), ("A B C", "leaf A B C")] {
        let stack = spliced(physical("leaf loop call", CUT), walked(walk, WalkOutcome::Whole));
        assert_eq!((names(&stack).as_str(), stack.walk), (expected, WalkState::Bridged));
        assert!(matches!(stack.verdict, Some(Verdict { is_whole: true, is_cut: false, .. })));
    }
}

#[test]
fn a_walk_that_is_cut_cuts_the_stack() {
    for (walk, expected) in [("A @1 B", "leaf A B"), ("A B", "leaf A B")] {
        let stack = spliced(physical("leaf loop call loop main", WHOLE), walked(walk, WalkOutcome::Cut));
        assert_eq!((names(&stack).as_str(), stack.walk), (expected, WalkState::Spliced));
        assert!(matches!(stack.verdict, Some(Verdict { is_whole: false, .. })));
        assert_eq!(stack.cause_of_early_end, Some(&super::gaps::TOO_MANY_FRAMES));
    }
}

#[test]
fn a_dropped_walk_leaves_the_physical_frames() {
    let stack = spliced(physical("leaf loop main", WHOLE), walked("", WalkOutcome::Dropped));
    assert_eq!((names(&stack).as_str(), stack.walk), ("leaf loop main", WalkState::Dropped));
}

#[test]
fn a_walk_from_another_stack_pointer_is_dropped() {
    let moved = Stack { stack_pointer: stack_pointer_at(1), ..physical("leaf loop main", WHOLE) };
    let stack = spliced(moved, walked("A @1", WalkOutcome::Whole));
    assert_eq!((names(&stack).as_str(), stack.walk), ("leaf loop main", WalkState::Dropped));
}

#[test]
fn a_walk_from_another_instruction_is_dropped() {
    let mut walks = walked("A @1", WalkOutcome::Whole);
    let mut stack = physical("leaf loop main", WHOLE);
    assert!(matches!(join(&mut walks, SAMPLE_TIME, MOMENT.instruction_pointer + 1), Join::Done));
    walks.splice(TID, &mut stack, &FakeProcess);
    assert_eq!((names(&stack).as_str(), stack.walk), ("leaf loop main", WalkState::Dropped));
}

#[test]
fn a_walk_is_missing_until_it_has_come_and_all_its_code_is_described() {
    let instruction = MOMENT.instruction_pointer;
    assert!(matches!(join(&mut Walks::default(), SAMPLE_TIME, instruction), Join::Missing));
    assert!(matches!(join(&mut walked("A Z", WalkOutcome::Whole), SAMPLE_TIME, instruction), Join::Missing));
    assert!(matches!(join(&mut walked("A", WalkOutcome::Whole), WALK_END + 1, instruction), Join::Missing));
}

#[test]
fn the_samples_from_the_signal_to_the_end_of_its_walk_are_overhead() {
    let mut walks = walked("A", WalkOutcome::Whole);
    assert!(matches!(join(&mut walks, SAMPLE_TIME, MOMENT.instruction_pointer), Join::Done));
    for time in [SAMPLE_TIME + 1, WALK_END] {
        assert!(matches!(join(&mut walks, time, 0), Join::Overhead));
    }
}
