//! Finds the physical frame that runs each run of walked frames, which is the run's host.
//!
//! Counting hosts and runs is not enough. A dispatch loop may not have begun its first frame, a frame may not have got
//! its loop, and a coroutine that has yielded has lost the loops of its outer runs. But a loop keeps the address of its
//! frame, or its position, in a register. So runs are matched by that evidence first, and only the rest by order.

use std::ops::Range;

use super::frames::WalkedFrames;
use crate::{FrameRole, Stack};

/// A host is looked for among so many runs, so that the work grows linearly with the depth.
const MOST_CANDIDATES: usize = 32;

pub(super) struct Host {
    /// Its physical frames. There are several if compiled code runs within a dispatch loop, or calls a stub.
    pub(super) depths: Range<usize>,
    /// Whether the innermost of them is the code of the runtime's JIT.
    pub(super) is_compiled: bool,
    pub(super) run: Option<usize>,
    /// Whether its registers or its frame have shown which run it has.
    pub(super) is_proven: bool,
}

/// The hosts in a stack, innermost first. `roles` has the role of each physical frame.
pub(super) fn find(stack: &Stack, roles: &[FrameRole], walked: &WalkedFrames) -> Vec<Host> {
    let mut hosts = list(stack, roles);
    let mut next_run = 0;
    for host in &mut hosts {
        let candidates = next_run..walked.runs.len().min(next_run + MOST_CANDIDATES);
        host.run = best_run(host, candidates, stack, walked);
        host.is_proven = host.run.is_some();
        next_run = host.run.map_or(next_run, |run| run + 1);
    }
    match_rest_by_order(&mut hosts, walked.runs.len());
    hosts
}

fn list(stack: &Stack, roles: &[FrameRole]) -> Vec<Host> {
    let mut hosts = Vec::new();
    let mut depth = 0;
    while depth < roles.len() {
        let start = depth;
        depth += roles[start..].iter().take_while(|&&role| role == FrameRole::CompiledCode).count();
        let is_compiled = depth > start;
        if roles.get(depth) == Some(&FrameRole::DispatchLoop) {
            depth += 1;
        } else if !is_compiled {
            depth += 1;
            continue;
        } else if stack
            .frames
            .get(depth)
            .is_some_and(|caller| caller.is_native() && caller.runtime_of_binary().is_none())
        {
            // A library has generated this code, as PCRE does for a pattern.
            continue;
        }
        hosts.push(Host { depths: start..depth, is_compiled, run: None, is_proven: false });
    }
    hosts
}

/// The run for which the host has the most evidence, or the innermost of several.
fn best_run(host: &Host, candidates: Range<usize>, stack: &Stack, walked: &WalkedFrames) -> Option<usize> {
    const CERTAIN: usize = 3;
    let depth = host.depths.start;
    let registers: Vec<u64> = stack.registers_at(depth).map(|(_, value)| value).collect();
    let mut best = None;
    let mut best_score = 0;
    for run in candidates {
        let address = walked.runs[run].address;
        if stack.extent_of(depth).is_some_and(|extent| extent.contains(&address)) {
            return Some(run);
        }
        let mut score = usize::from(registers.contains(&address));
        if let Some(frame) = walked.frames[walked.frames_of(run)].first() {
            score += usize::from(registers.iter().any(|&value| frame.offset_of(value).is_some()));
            score += usize::from(registers.iter().any(|&value| frame.is_at(value)));
        }
        if score == CERTAIN {
            return Some(run);
        }
        if score > best_score {
            (best, best_score) = (Some(run), score);
        }
    }
    best
}

/// Between each two hosts that have their runs, gives the runs that are left to the hosts that are left.
fn match_rest_by_order(hosts: &mut [Host], run_count: usize) {
    let mut first_run = 0;
    for group in hosts.split_inclusive_mut(|host| host.is_proven) {
        let proven_run = group.last().and_then(|host| host.run);
        let runs = first_run..proven_run.unwrap_or(run_count);
        let mut free_hosts: Vec<_> = group.iter_mut().filter(|host| !host.is_proven).collect();
        // What is half begun is at the inner end, so the innermost group is counted from its outer end.
        if first_run == 0 && proven_run.is_some() {
            free_hosts.reverse();
            free_hosts.into_iter().zip(runs.rev()).for_each(|(host, run)| host.run = Some(run));
        } else {
            free_hosts.into_iter().zip(runs).for_each(|(host, run)| host.run = Some(run));
        }
        first_run = proven_run.map_or(run_count, |run| run + 1);
    }
}
