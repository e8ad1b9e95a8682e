//! Keeps a tree of stacks within a size, by folding its rarest calls into one frame.
//!
//! A folded stack keeps its common callers and its innermost frames, so each function keeps its own time for as long
//! as there is room.

#[cfg(test)]
mod tests;

use std::num::Saturating;
use std::slice;

use crate::model::Totals;
use crate::{Frame, FrameKind, StackId, StackSample, Stacks};

/// The most stacks and samples together. Drawing a graph of so many takes about 100 MB.
pub(crate) const LARGEST: usize = 600_000;
/// The most innermost frames that a folded stack keeps.
const LONGEST_TAIL: usize = 128;

/// Which innermost frames a folded stack keeps.
#[derive(Clone, Copy)]
enum Tail {
    /// The frames from the leaf up to the one to which reports charge the runtime's time. That is the innermost
    /// frame of JIT code, or else of user space.
    FromCharged,
    Leaf,
    None,
}

/// How hard to fold.
#[derive(Clone, Copy)]
struct FoldLevel {
    /// The largest size divided by this is the number of calls that count as common.
    divisor: usize,
    tail: Tail,
}

/// The gentlest comes first.
const LEVELS: [FoldLevel; 6] = [
    FoldLevel { divisor: 8, tail: Tail::FromCharged },
    FoldLevel { divisor: 32, tail: Tail::FromCharged },
    FoldLevel { divisor: 256, tail: Tail::FromCharged },
    FoldLevel { divisor: 4096, tail: Tail::FromCharged },
    FoldLevel { divisor: 4096, tail: Tail::Leaf },
    FoldLevel { divisor: 4096, tail: Tail::None },
];

/// Decides when to fold, and how hard.
pub(crate) struct CallFolder {
    largest: usize,
    /// The size at which to fold next. It is more than `largest` only if the threads alone are too many.
    next_at: usize,
    /// The first of [`LEVELS`] that has not proved too gentle.
    level: usize,
}

impl CallFolder {
    pub(crate) fn new(largest: usize) -> Self {
        Self { largest, next_at: largest, level: 0 }
    }

    /// If the tree is too large, returns a smaller one with the same samples. Its stacks and frames have new ids.
    pub(crate) fn fold_if_due(&mut self, stacks: &Stacks) -> Option<Stacks> {
        if size(stacks) <= self.next_at {
            return None;
        }
        let weights = total_weights(stacks);
        loop {
            let FoldLevel { divisor, tail } = LEVELS[self.level];
            let rare_weight = weight_at_rank(&weights, self.largest / divisor);
            let folded = fold(stacks, |stack| weights[stack.index()] <= rare_weight, tail);
            // The tree must have room to grow, or the next fold would be due at once.
            let leaves_room = size(&folded) <= self.largest * 2 / 3;
            if leaves_room || self.level + 1 == LEVELS.len() {
                self.next_at = self.largest.max(size(&folded) * 3 / 2);
                return Some(folded);
            }
            self.level += 1;
        }
    }
}

fn size(stacks: &Stacks) -> usize {
    stacks.all().len() + stacks.samples.len()
}

/// For each stack, the weight of its samples and of its callees'.
fn total_weights(stacks: &Stacks) -> Vec<Saturating<u64>> {
    let mut weights = vec![Saturating(0); stacks.tree().size()];
    for sample in &stacks.samples {
        weights[sample.stack.index()] += sample.weight;
    }
    stacks.tree().totals(weights)
}

/// The least weight that at most `rank` of the weights exceed.
fn weight_at_rank(weights: &[Saturating<u64>], rank: usize) -> Saturating<u64> {
    let position = weights.len().saturating_sub(rank + 1);
    *weights.to_vec().select_nth_unstable(position).1
}

/// An old stack, split into its common frames and the rare ones below them.
#[derive(Clone, Copy)]
struct SplitStack {
    /// The common frames, as a stack of the new tree.
    common: StackId,
    rare_frames: u32,
    /// Whether any of the rare frames is of JIT code.
    has_rare_jit_code: bool,
}

/// Builds the new tree, with only the frames that it needs.
struct StackCopier<'a> {
    old: &'a Stacks,
    new: Stacks,
    /// For each old frame that has been copied, its new index.
    frames: Vec<Option<u32>>,
}

impl StackCopier<'_> {
    fn push(&mut self, caller: StackId, old_frame: u32) -> StackId {
        let frame = *self.frames[old_frame as usize].get_or_insert_with(|| {
            let frame = self.old.frame(old_frame);
            self.new.note_origin(slice::from_ref(frame), self.old.foreign.get(&frame.function));
            self.new.add_frame(frame.clone())
        });
        self.new.push(caller, frame)
    }

    /// Copies the stacks that are not rare, and returns how each old stack is split.
    fn copy_common_stacks(&mut self, is_rare: impl Fn(StackId) -> bool) -> Vec<SplitStack> {
        let mut splits =
            vec![SplitStack { common: StackId::EMPTY, rare_frames: 0, has_rare_jit_code: false }];
        for stack in self.old.all() {
            let Some((caller, frame)) = self.old.pop(stack) else { continue };
            let mut split = splits[caller.index()];
            if is_rare(stack) {
                split.rare_frames += 1;
                // The marker that an earlier fold has left for JIT code is of the kind `Unknown`.
                split.has_rare_jit_code |=
                    matches!(self.old.frame(frame).kind, FrameKind::Jit | FrameKind::Unknown);
            } else {
                split.common = self.push(split.common, frame);
            }
            splits.push(split);
        }
        splits
    }
}

/// Gives each sample a stack of its common frames, a marker if frames are left out, and its tail.
fn fold(old: &Stacks, is_rare: impl Fn(StackId) -> bool, tail: Tail) -> Stacks {
    let mut new = old.without_samples();
    new.has_folded_calls = true;
    // Reports hide a marker that stands for native code alone, and charge its time to its caller.
    let marker_of = |kind| Frame { function: Frame::RARE_CALLS.into(), kind, ..Frame::default() };
    let jit_marker = new.add_frame(marker_of(FrameKind::Unknown));
    let native_marker = new.add_frame(marker_of(FrameKind::Native));
    let mut copier = StackCopier { old, new, frames: vec![None; old.frames.len()] };
    let splits = copier.copy_common_stacks(is_rare);

    let mut totals = Totals::default();
    let mut innermost = Vec::new();
    for sample in &old.samples {
        let split = splits[sample.stack.index()];
        let rare_frames = split.rare_frames as usize;
        let candidates = old.frames_of(sample.stack).take(rare_frames.min(LONGEST_TAIL));
        innermost.clear();
        innermost.extend(candidates.take_while(|&frame| &*old.frame(frame).function != Frame::RARE_CALLS));
        innermost.truncate(tail_length(old, &innermost, tail));

        let mut stack = split.common;
        let marker = if split.has_rare_jit_code { jit_marker } else { native_marker };
        let ends_in_marker = copier.new.frames_of(stack).next() == Some(marker);
        if innermost.len() < rare_frames && !ends_in_marker {
            stack = copier.new.push(stack, marker);
        }
        for &frame in innermost.iter().rev() {
            stack = copier.push(stack, frame);
        }
        copier.new.add_to_totals(StackSample { stack, ..*sample }, &mut totals);
    }
    copier.new
}

/// How many of the `innermost` frames to keep. They start with the leaf.
fn tail_length(stacks: &Stacks, innermost: &[u32], tail: Tail) -> usize {
    match tail {
        Tail::FromCharged => {
            let kind_at = |index: usize| stacks.frame(innermost[index]).kind;
            // The innermost JIT frame may be a stub, whose time is its caller's. So the second is kept too.
            let in_jit_code =
                (0..innermost.len()).filter(|&index| kind_at(index) == FrameKind::Jit).take(2).last();
            let in_user_space = (0..innermost.len()).find(|&index| kind_at(index) != FrameKind::Kernel);
            in_jit_code.or(in_user_space).map_or(innermost.len(), |index| index + 1)
        }
        Tail::Leaf => 1,
        Tail::None => 0,
    }
}
