use super::*;

fn frame(function: &str, line: u32) -> Frame {
    Frame { function: function.into(), source: Some(("app.js".into(), line)), ..Frame::default() }
}

/// The functions are given root first.
fn add_stack(stacks: &mut Stacks, functions: &[&str]) -> StackId {
    let mut stack = StackId::EMPTY;
    for function in functions {
        let frame = stacks.add_frame(frame(function, 1));
        stack = stacks.push(stack, frame);
    }
    stack
}

fn sample(weight: u64) -> StackSample {
    StackSample {
        time: 0,
        weight,
        count: 1,
        event: 0,
        thread: 0,
        stack: StackId::EMPTY,
        state: State::Running,
    }
}

/// The weight and the count of each sample that is left when these are added up.
fn added_up(samples: &[StackSample]) -> Vec<(u64, u32)> {
    let mut stacks = Stacks::default();
    let mut totals = Totals::default();
    for &sample in samples {
        stacks.add_to_totals(sample, &mut totals);
    }
    stacks.samples.iter().map(|sample| (sample.weight, sample.count)).collect()
}

#[test]
fn equal_frames_are_stored_once() {
    let mut stacks = Stacks::default();
    let first = stacks.add_frame(frame("parse", 1));
    assert_eq!(stacks.add_frame(frame("parse", 1)), first);
    assert_ne!(stacks.add_frame(frame("parse", 2)), first);
    assert_ne!(stacks.add_frame(Frame { is_inlined: true, ..frame("parse", 1) }), first);
    assert_eq!(stacks.frames.len(), 3);
}

#[test]
fn stacks_share_their_callers() {
    let mut stacks = Stacks::default();
    let scan = add_stack(&mut stacks, &["main", "parse", "scan"]);
    let recursion = add_stack(&mut stacks, &["main", "parse", "parse"]);
    assert_eq!(add_stack(&mut stacks, &["main", "parse", "scan"]), scan);
    assert_eq!(stacks.all().len(), 4);
    assert_eq!(stacks.frames.len(), 3);
    let names: Vec<_> = stacks.frames_of(recursion).map(|frame| &*stacks.frame(frame).function).collect();
    assert_eq!(names, ["parse", "parse", "main"]);
    assert_eq!(stacks.frames_of(StackId::EMPTY).count(), 0);
}

#[test]
fn weights_add_up_apart_from_counts() {
    assert_eq!(added_up(&[sample(1000), StackSample { time: 5, count: 2, ..sample(30) }]), [(1030, 3)]);
}

#[test]
fn each_thread_state_has_its_own_total() {
    let blocked = StackSample { state: State::Blocked, ..sample(20) };
    let preempted = StackSample { state: State::Preempted, ..sample(300) };
    assert_eq!(added_up(&[sample(1), blocked, preempted, blocked]), [(1, 1), (40, 2), (300, 1)]);
}

#[test]
fn each_event_thread_and_stack_has_its_own_total() {
    let stack = add_stack(&mut Stacks::default(), &["main"]);
    let others = [
        StackSample { event: 1, ..sample(2) },
        StackSample { thread: 1, ..sample(2) },
        StackSample { stack, ..sample(2) },
    ];
    for other in others {
        assert_eq!(added_up(&[sample(1), other, other]), [(1, 1), (4, 2)]);
    }
}

#[test]
fn a_total_never_wraps_around() {
    assert_eq!(added_up(&[sample(u64::MAX), sample(1)]), [(u64::MAX, 2)]);
    let full = StackSample { count: u32::MAX, ..sample(7) };
    assert_eq!(added_up(&[full, sample(1), sample(1)]), [(7, u32::MAX), (2, 2)]);
}

#[test]
fn the_span_and_each_events_periods_follow_the_samples() {
    let events = ["cpu-clock", "task-clock"].map(|name| SampledEvent::new(name.into(), Unit::Nanoseconds));
    let mut stacks = Stacks { events: events.into(), ..Stacks::default() };
    stacks.observe(&StackSample { time: 50, ..sample(1000) });
    stacks.observe(&StackSample { time: 90, event: 1, ..sample(7) });
    stacks.observe(&StackSample { time: 20, ..sample(1000) });
    assert_eq!(stacks.span, Some(20..=90));
    assert!(stacks.events.iter().all(SampledEvent::has_equal_periods));

    stacks.observe(&StackSample { time: 60, ..sample(999) });
    assert_eq!(stacks.events[0].periods, Some(999..=1000));
    assert!(!stacks.events[0].has_equal_periods());
}
