//! Sorts what the profiled processes have left in the mailbox. A program with a stray pointer may have written anything
//! there, so only whole messages go on.

use jitperf_sampler::timer::{Notice, Tick};
use jitperf_sampler::{Lanes, STACK_IN_A_SAMPLE, StackPiece, WalkerMessage};
use jitperf_target::procfs;

use crate::clock;

/// No kernel gives out this id, or a higher one.
const PID_LIMIT: u32 = 1 << 22;

/// A [`Tick`] or a [`Notice`].
pub(super) struct TimerMessage {
    pub(super) time: u64,
    pub(super) bytes: Vec<u8>,
    /// As much of a tick's stack as fits into a sample.
    pub(super) stack: Vec<u8>,
}

/// Empties the lanes. Returns the messages of timers in order of time, and appends those for the engine to `out`.
pub(super) fn drain(lanes: Lanes<'_>, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> Vec<TimerMessage> {
    let mut messages = Vec::new();
    lanes.drain(buffer, |bytes| sort_lane(bytes, clock::now(), &mut messages, out));
    lanes.free_abandoned(clock::now(), |tid| procfs::program_unless_ending(tid).is_some());
    messages.sort_by_key(|message| message.time);
    messages
}

fn sort_lane(mut bytes: &[u8], now: u64, timer_messages: &mut Vec<TimerMessage>, out: &mut Vec<u8>) {
    let is_possible =
        |pid, tid, time| (1..PID_LIMIT).contains(&pid) && tid < PID_LIMIT && (1..=now).contains(&time);
    let mut pieces: Vec<&[u8]> = Vec::new();
    while let Some(message) = WalkerMessage::split_off(&mut bytes) {
        if StackPiece::parse(message).is_some() {
            pieces.push(message);
            continue;
        }
        if let Some(Tick { pid, tid, moment, .. }) = Tick::parse(message) {
            let mut stack = stack_in(&pieces, tid, moment.time);
            if stack.len() <= STACK_IN_A_SAMPLE {
                pieces.clear();
            }
            stack.truncate(STACK_IN_A_SAMPLE);
            if is_possible(pid, tid, moment.time) {
                timer_messages.push(TimerMessage { time: moment.time, bytes: message.to_vec(), stack });
            }
        } else if let Some(Notice { pid, tid, time, .. }) = Notice::parse(message) {
            if is_possible(pid, tid, time) {
                timer_messages.push(TimerMessage { time, bytes: message.to_vec(), stack: Vec::new() });
            }
        } else {
            out.extend_from_slice(message);
        }
        // These pieces are of a stack that no sample has room for.
        for piece in pieces.drain(..) {
            out.extend_from_slice(piece);
        }
    }
}

/// Joins a thread's pieces, up to the first that makes the stack too long for a sample.
fn stack_in(pieces: &[&[u8]], tid: u32, time: u64) -> Vec<u8> {
    let mut stack = Vec::new();
    for piece in pieces.iter().filter_map(|message| StackPiece::parse(message)) {
        if piece.tid == tid && piece.time == time && stack.len() <= STACK_IN_A_SAMPLE {
            stack.extend_from_slice(piece.bytes);
        }
    }
    stack
}
