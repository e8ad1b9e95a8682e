//! Which runtimes each frame has run under. The recording says that for each process.

use jitperf_runtimes::{ALL, Runtime};
use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::FxHashMap;

/// One bit for each row of [`ALL`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct RuntimeSet(u64);

impl RuntimeSet {
    fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// The runtimes that may know this frame: those of the set, and for generated code any whose names carry a tag.
    pub(super) fn that_may_know(self, frame: &Frame) -> impl Iterator<Item = &'static dyn Runtime> + use<> {
        let is_generated = frame.kind == FrameKind::Jit;
        ALL.iter().enumerate().filter_map(move |(row, &runtime)| {
            let is_member = self.0 & (1 << row) != 0;
            (is_member || (is_generated && runtime.tags_its_names())).then_some(runtime)
        })
    }
}

/// For each frame, the runtimes of the processes in which it was sampled.
pub(super) fn of_frames(stacks: &Stacks) -> Vec<RuntimeSet> {
    let mut of_frames = vec![RuntimeSet::default(); stacks.frames.len()];
    if stacks.runtimes.is_empty() {
        return of_frames;
    }
    let mut of_processes = FxHashMap::<u32, RuntimeSet>::default();
    for &(pid, id) in &stacks.runtimes {
        if let Some(row) = ALL.iter().position(|runtime| runtime.id() == id) {
            of_processes.entry(pid).or_default().add(RuntimeSet(1 << row));
        }
    }
    let mut of_stacks = vec![RuntimeSet::default(); stacks.tree().size()];
    for sample in &stacks.samples {
        if let Some(&runtimes) = of_processes.get(&stacks.threads[sample.thread as usize].pid) {
            of_stacks[sample.stack.index()].add(runtimes);
        }
    }
    // Going from callees to callers hands each sample's runtimes down to its root.
    for call in stacks.tree().edges().rev() {
        let runtimes = of_stacks[call.node.index()];
        of_stacks[call.parent.index()].add(runtimes);
        of_frames[call.value as usize].add(runtimes);
    }
    of_frames
}
