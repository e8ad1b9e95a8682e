//! Keeps a tree of stacks within a size, by folding its rarest calls into one frame.
//!
//! A folded stack keeps its common callers and its innermost frames, so each function keeps its own time for as long
//! as there is room.

use std::slice;

use crate::model::Totals;
use crate::{Frame, FrameKind, StackId, StackSample, Stacks};

/// The most frames and samples together. Drawing a graph of so many takes about 100 MB.
pub(crate) const LARGEST: usize = 600_000;
/// So many frames are searched for the one that a sample is charged to.
const LONGEST_TAIL: usize = 128;

/// Which innermost frames a folded stack keeps.
#[derive(Clone, Copy)]
enum Tail {
    /// From the one to which reports charge the runtime's time: the innermost of JIT code, or else of user space.
    FromCharged,
    Leaf,
    None,
}

/// From the gentlest on: by what the largest size is divided to give the number of common calls, and the tail.
const STEPS: [(usize, Tail); 6] = [
    (8, Tail::FromCharged),
    (32, Tail::FromCharged),
    (256, Tail::FromCharged),
    (4096, Tail::FromCharged),
    (4096, Tail::Leaf),
    (4096, Tail::None),
];

pub(crate) struct Folder {
    largest: usize,
    /// The size at which to fold next. It is more than `largest` only if the threads alone are too many.
    next_at: usize,
    /// The first of [`STEPS`] that has not proved too gentle.
    step: usize,
}

impl Folder {
    pub(crate) fn new(largest: usize) -> Self {
        Self { largest, next_at: largest, step: 0 }
    }

    /// A smaller tree with the same samples, if this one is too large. Its ids are others.
    pub(crate) fn fold_if_due(&mut self, stacks: &Stacks) -> Option<Stacks> {
        if size(stacks) <= self.next_at {
            return None;
        }
        let weights = total_weights(stacks);
        loop {
            let (divisor, tail) = STEPS[self.step];
            let folded = fold(stacks, &weights, weight_at_rank(&weights, self.largest / divisor), tail);
            if size(&folded) <= self.largest * 2 / 3 || self.step + 1 == STEPS.len() {
                self.next_at = self.largest.max(size(&folded) * 3 / 2);
                return Some(folded);
            }
            self.step += 1;
        }
    }
}

fn size(stacks: &Stacks) -> usize {
    stacks.all().len() + stacks.samples.len()
}

/// For each stack, the weight of its samples and of its callees'.
fn total_weights(stacks: &Stacks) -> Vec<u64> {
    let mut weights = vec![0u64; stacks.all().len() + 1];
    for sample in &stacks.samples {
        let weight = &mut weights[sample.stack.index()];
        *weight = weight.saturating_add(sample.weight);
    }
    for stack in stacks.all().rev() {
        if let Some((caller, _)) = stacks.pop(stack) {
            weights[caller.index()] = weights[caller.index()].saturating_add(weights[stack.index()]);
        }
    }
    weights
}

/// At most `rank` of the weights are greater than this one.
fn weight_at_rank(weights: &[u64], rank: usize) -> u64 {
    *weights.to_vec().select_nth_unstable(weights.len().saturating_sub(rank + 1)).1
}

/// Where an old stack leaves the new tree.
#[derive(Clone, Copy)]
struct Remnant {
    /// Its innermost common caller, or itself.
    common: StackId,
    /// How many frames it has below that.
    rare_frames: u32,
    /// Whether any of those is of JIT code.
    has_rare_jit_code: bool,
}

/// Builds the new tree, with only the frames that it needs.
struct Copier<'a> {
    old: &'a Stacks,
    new: Stacks,
    /// By the old index.
    frames: Vec<Option<u32>>,
}

impl Copier<'_> {
    fn push(&mut self, caller: StackId, old_frame: u32) -> StackId {
        let copy = || {
            let frame = &self.old.frames[old_frame as usize];
            self.new.note_origin(slice::from_ref(frame), self.old.foreign.get(&frame.function));
            self.new.add_frame(frame.clone())
        };
        let frame = *self.frames[old_frame as usize].get_or_insert_with(copy);
        self.new.push(caller, frame)
    }
}

/// Folds the calls that weigh `rare` or less.
fn fold(old: &Stacks, weights: &[u64], rare: u64, tail: Tail) -> Stacks {
    let mut copier = Copier { old, new: old.without_samples(), frames: vec![None; old.frames.len()] };
    copier.new.has_folded_calls = true;
    let [marker, native_marker] = [FrameKind::Unknown, FrameKind::Native].map(|kind| {
        copier.new.add_frame(Frame { function: Frame::RARE_CALLS.into(), kind, ..Frame::default() })
    });

    let mut remnants = vec![Remnant { common: StackId::EMPTY, rare_frames: 0, has_rare_jit_code: false }];
    for stack in old.all() {
        let Some((caller, frame)) = old.pop(stack) else { continue };
        let above = remnants[caller.index()];
        remnants.push(if weights[stack.index()] > rare {
            Remnant { common: copier.push(above.common, frame), ..above }
        } else {
            // An earlier marker of JIT code is of the kind `Unknown`.
            let is_jit_code = matches!(old.frames[frame as usize].kind, FrameKind::Jit | FrameKind::Unknown);
            let has_rare_jit_code = above.has_rare_jit_code || is_jit_code;
            Remnant { common: above.common, rare_frames: above.rare_frames + 1, has_rare_jit_code }
        });
    }

    let mut totals = Totals::default();
    let mut innermost = Vec::new();
    for sample in &old.samples {
        let Remnant { common: mut stack, rare_frames, has_rare_jit_code } = remnants[sample.stack.index()];
        let is_call = |&frame: &u32| &*old.frames[frame as usize].function != Frame::RARE_CALLS;
        innermost.clear();
        innermost.extend(
            old.frames_of(sample.stack).take(LONGEST_TAIL.min(rare_frames as usize)).take_while(is_call),
        );
        innermost.truncate(tail_length(old, &innermost, tail));
        // Reports hide a marker that stands for native code alone, and charge its time to its caller.
        let marker = if has_rare_jit_code { marker } else { native_marker };
        let is_marked = copier.new.pop(stack).is_some_and(|(_, frame)| frame == marker);
        if innermost.len() < rare_frames as usize && !is_marked {
            stack = copier.new.push(stack, marker);
        }
        for &frame in innermost.iter().rev() {
            stack = copier.push(stack, frame);
        }
        copier.new.add_to_totals(StackSample { stack, ..*sample }, &mut totals);
    }
    copier.new
}

/// `innermost` starts with the leaf.
fn tail_length(stacks: &Stacks, innermost: &[u32], tail: Tail) -> usize {
    let kinds = || innermost.iter().map(|&frame| stacks.frames[frame as usize].kind);
    match tail {
        Tail::FromCharged => {
            // The innermost one may be a stub, whose time is its caller's.
            let in_jit_code = kinds().enumerate().filter(|&(_, kind)| kind == FrameKind::Jit);
            let of_jit = in_jit_code.take(2).last().map(|(index, _)| index);
            of_jit.or_else(|| kinds().position(|kind| kind != FrameKind::Kernel)).unwrap_or(0) + 1
        }
        Tail::Leaf => 1,
        Tail::None => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::State;

    const LIMIT: usize = 8192;

    fn names(stacks: &Stacks, stack: StackId) -> Vec<&str> {
        stacks.frames_of(stack).map(|frame| &*stacks.frames[frame as usize].function).collect()
    }

    /// Adds the stacks, root first, as a collector does. Names that start with `js` are of JIT code.
    fn collect(all: impl Iterator<Item = Vec<String>>) -> Stacks {
        let (mut stacks, mut folder) = (Stacks::default(), Folder::new(LIMIT));
        for functions in all {
            let mut stack = StackId::EMPTY;
            for name in functions {
                let kind = if name.starts_with("js") { FrameKind::Jit } else { FrameKind::Native };
                let frame = stacks.add_frame(Frame { function: name.into(), kind, ..Frame::default() });
                stack = stacks.push(stack, frame);
            }
            let state = State::Running;
            stacks.samples.push(StackSample {
                time: 0,
                weight: 3,
                count: 1,
                event: 0,
                thread: 0,
                stack,
                state,
            });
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
        let (mut by_leaf, mut hot) = (BTreeMap::<_, u64>::new(), 0);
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

    #[test]
    fn endless_new_functions_are_bounded_too() {
        let stacks = collect((0..30_000).map(|number| vec!["main".into(), format!("js{number}")]));
        assert_eq!(stacks.samples.iter().map(|sample| sample.count).sum::<u32>(), 30_000);
    }
}
