use std::collections::BTreeMap;

use super::*;
use crate::State;

const LIMIT: usize = 8192;

fn names(stacks: &Stacks, stack: StackId) -> Vec<&str> {
    stacks.frames_of(stack).map(|frame| &*stacks.frames[frame as usize].function).collect()
}

/// Adds the stacks, root first, as a collector does. Names that start with `js` are of JIT code.
fn collect(all: impl Iterator<Item = Vec<String>>) -> Stacks {
    let mut stacks = Stacks::default();
    let mut folder = CallFolder::new(LIMIT);
    for functions in all {
        let mut stack = StackId::EMPTY;
        for name in functions {
            let kind = if name.starts_with("js") { FrameKind::Jit } else { FrameKind::Native };
            let frame = stacks.add_frame(Frame { function: name.into(), kind, ..Frame::default() });
            stack = stacks.push(stack, frame);
        }
        let state = State::Running;
        stacks.samples.push(StackSample { time: 0, weight: 3, count: 1, event: 0, thread: 0, stack, state });
        stacks = folder.fold_if_due(&stacks).unwrap_or(stacks);
        assert!(size(&stacks) <= LIMIT && stacks.frames.len() <= LIMIT);
    }
    stacks
}

#[test]
fn common_stacks_stay_whole_and_rare_ones_keep_what_they_are_charged_to() {
    let mut random = fastrand::Rng::with_seed(1);
    let stacks = collect((0..10_000).map(|number| {
        let middle =
            (0..30).map(|_| if number % 4 == 0 { "hot".into() } else { format!("js{}", random.u8(..2)) });
        let tail = [format!("js_leaf{}", number % 5), "helper".into(), "memcpy".into()];
        ["main".into()].into_iter().chain(middle).chain(tail).collect()
    }));
    assert!(stacks.has_folded_calls);
    let mut by_leaf = BTreeMap::<_, u64>::new();
    let mut hot = 0;
    for sample in &stacks.samples {
        let names = names(&stacks, sample.stack);
        assert_eq!((&names[..2], names.last()), (&["memcpy", "helper"][..], Some(&"main")));
        assert!(names.len() == 34 || names.contains(&Frame::RARE_CALLS), "{names:?}");
        assert_eq!(sample.weight, 3 * u64::from(sample.count));
        *by_leaf.entry(names[2]).or_default() += u64::from(sample.count);
        if names.iter().filter(|&&name| name == "hot").count() == 30 {
            hot += sample.count;
        }
    }
    assert_eq!((Vec::from_iter(by_leaf.into_values()), hot), (vec![2000; 5], 2500));
}

/// Random stacks of every kind of frame, in two events, three threads and every state.
fn random_stacks(random: &mut fastrand::Rng) -> Stacks {
    let kinds = [FrameKind::Jit, FrameKind::Native, FrameKind::Kernel];
    let mut stacks = Stacks::default();
    for _ in 0..300 {
        let mut stack = StackId::EMPTY;
        for _ in 0..random.usize(1..12) {
            let number = random.usize(..6);
            let frame =
                Frame { function: format!("f{number}").into(), kind: kinds[number % 3], ..Frame::default() };
            let frame = stacks.add_frame(frame);
            stack = stacks.push(stack, frame);
        }
        stacks.samples.push(StackSample {
            time: 0,
            weight: random.u64(1..1000),
            count: random.u32(1..4),
            event: random.u32(..2),
            thread: random.u32(..3),
            stack,
            state: random.choice(State::ALL).unwrap(),
        });
    }
    stacks
}

/// The weight and the count of the samples that have each key.
fn sums<K: Ord>(stacks: &Stacks, key_of: impl Fn(&StackSample) -> K) -> BTreeMap<K, [u64; 2]> {
    let mut sums = BTreeMap::new();
    for sample in &stacks.samples {
        let [weight, count] = sums.entry(key_of(sample)).or_insert([0, 0]);
        *weight += sample.weight;
        *count += u64::from(sample.count);
    }
    sums
}

/// Folds all but the 20 heaviest calls.
fn fold_hard(stacks: &Stacks, tail: Tail) -> Stacks {
    let weights = total_weights(stacks);
    let rare_weight = weight_at_rank(&weights, 20);
    let folded = fold(stacks, |stack| weights[stack.index()] <= rare_weight, tail);
    assert!(size(&folded) < size(stacks));
    folded
}

#[test]
fn folding_keeps_the_totals_of_each_event_thread_and_state() {
    let key_of = |sample: &StackSample| (sample.event, sample.thread, sample.state);
    for seed in 0..20 {
        let stacks = random_stacks(&mut fastrand::Rng::with_seed(seed));
        for tail in [Tail::FromCharged, Tail::Leaf, Tail::None] {
            assert_eq!(sums(&fold_hard(&stacks, tail), key_of), sums(&stacks, key_of), "seed {seed}");
        }
    }
}

#[test]
fn folding_with_a_tail_keeps_each_functions_own_time() {
    let own_times = |stacks: &Stacks| sums(stacks, |sample| names(stacks, sample.stack)[0].to_owned());
    for seed in 0..20 {
        let stacks = random_stacks(&mut fastrand::Rng::with_seed(seed));
        let folded_once = fold_hard(&stacks, Tail::FromCharged);
        assert_eq!(own_times(&folded_once), own_times(&stacks), "seed {seed}");
        assert_eq!(own_times(&fold_hard(&folded_once, Tail::Leaf)), own_times(&stacks), "seed {seed}");
    }
}

#[test]
fn a_tree_is_folded_only_beyond_its_limit() {
    let stacks = random_stacks(&mut fastrand::Rng::with_seed(1));
    assert!(CallFolder::new(size(&stacks)).fold_if_due(&stacks).is_none());
    assert!(CallFolder::new(size(&stacks) - 1).fold_if_due(&stacks).unwrap().has_folded_calls);
}

#[test]
fn endless_new_functions_are_bounded_too() {
    let stacks = collect((0..30_000).map(|number| vec!["main".into(), format!("js{number}")]));
    assert_eq!(stacks.samples.iter().map(|sample| sample.count).sum::<u32>(), 30_000);
}
