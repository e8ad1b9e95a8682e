//! Puts the runs of a walk in place of their hosts.

use std::rc::Rc;

use jitperf_sampler::{ChainStyle, WalkOutcome};

use super::frames::WalkedFrames;
use super::hosts::{self, Host};
use super::position::PositionRegisters;
use super::splice::finish;
use crate::{FrameRole, Location, Stack, WalkState};

/// `roles` has the role of each physical frame.
pub(super) fn splice(
    walked: &mut WalkedFrames,
    style: ChainStyle,
    outcome: WalkOutcome,
    stack: &mut Stack,
    roles: &[FrameRole],
    position_registers: &mut PositionRegisters,
) -> WalkState {
    let is_whole = stack.verdict.is_some_and(|verdict| verdict.is_whole);
    walked.has_host = roles.iter().any(|&role| role != FrameRole::Ordinary);
    if walked.frames.is_empty() {
        let has_found_nothing = walked.runs.is_empty() || walked.lacks_innermost;
        return if has_found_nothing && roles.contains(&FrameRole::DispatchLoop) {
            WalkState::Dropped
        } else {
            WalkState::Spliced
        };
    }
    let mut hosts = hosts::find(stack, roles, walked);
    // Compiled code that runs no frame is on its way into or out of one, and so it works for the caller.
    let mut physical: Vec<_> = stack.frames.iter().cloned().map(Some).collect();
    for host in hosts.extract_if(.., |host| host.run.is_none()) {
        for depth in host.depths.filter(|&depth| roles[depth] == FrameRole::CompiledCode) {
            physical[depth] = None;
        }
    }
    let Some(innermost) = hosts.first() else {
        // A VM's root may lead to frames that the thread has left by `longjmp`, or that a forked child has inherited.
        let is_disproved = style.dispatch_loop != 0 && is_whole;
        if is_disproved || style.may_be_of_another_thread {
            return WalkState::Spliced;
        }
        return splice_without_hosts(walked, outcome, stack, is_whole);
    };

    if innermost.run == Some(0) {
        if !innermost.is_compiled && style.keeps_position_in_register {
            position_registers.correct(walked, style, stack, innermost.depths.start);
        }
    } else if innermost.is_proven && walked.frames_of(0).len() == 1 {
        // This frame has not got its loop yet, or has lost it.
        walked.remove_innermost();
    }
    for host in hosts.iter().filter(|host| host.is_compiled) {
        mark_as_compiled(walked, host);
    }

    let locations = walked.locations();
    let last_run = hosts.last().and_then(|host| host.run).unwrap_or(0);
    let reaches_root = is_whole && outcome == WalkOutcome::Whole && last_run + 1 == walked.runs.len();
    let merged = merge(&physical, &hosts, walked, &locations, reaches_root);
    finish(stack, merged, outcome, reaches_root)
}

fn mark_as_compiled(walked: &mut WalkedFrames, host: &Host) {
    let Some(frames) = host.run.map(|run| walked.frames_of(run)) else { return };
    let Some(frame) = walked.frames[frames].first_mut() else { return };
    frame.is_compiled = true;
    // Compiled code stores its position only for a call.
    if host.depths.start == 0 {
        frame.offset = None;
    }
}

/// A run without a host follows the run that it has called. The physical frames beyond the last host stay only if they
/// are known to have called all walked frames.
fn merge(
    physical: &[Option<Rc<Location>>],
    hosts: &[Host],
    walked: &WalkedFrames,
    locations: &[Rc<Location>],
    reaches_root: bool,
) -> Vec<Rc<Location>> {
    let mut merged = Vec::with_capacity(physical.len() + locations.len());
    let mut next_physical = 0;
    let mut next_walked = 0;
    for (index, host) in hosts.iter().enumerate() {
        let next_hosted_run = hosts.get(index + 1).and_then(|next| next.run);
        let end = next_hosted_run.map_or(locations.len(), |run| walked.runs[run].start);
        merged.extend(physical[next_physical..host.depths.start].iter().flatten().cloned());
        if end == next_walked && !host.is_compiled {
            // The loop has no interpreted frame at this moment, so the time is its own.
            merged.extend(physical[host.depths.clone()].iter().flatten().cloned());
        }
        merged.extend_from_slice(&locations[next_walked..end]);
        next_physical = host.depths.end;
        next_walked = end;
    }
    if reaches_root {
        merged.extend(physical[next_physical..].iter().flatten().cloned());
    }
    merged
}

/// The walked frames have called whatever the thread is running, but it is not known which physical frames came first.
fn splice_without_hosts(
    walked: &WalkedFrames,
    outcome: WalkOutcome,
    stack: &mut Stack,
    is_whole: bool,
) -> WalkState {
    // A whole stack also has the frames that have started the interpreter. The interpreter is in one binary with the
    // first of its own functions, so the frames up to that one are certainly callees.
    let in_runtime = stack.frames.iter().position(|frame| frame.runtime_of_binary().is_some());
    let callees = match in_runtime {
        Some(depth) if is_whole => depth + 1,
        None if is_whole => return WalkState::Spliced,
        _ => stack.frames.len(),
    };
    let mut merged = stack.frames[..callees].to_vec();
    merged.extend(walked.locations());
    finish(stack, merged, outcome, false)
}
