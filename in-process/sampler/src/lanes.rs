//! The memory that carries messages from all profiled processes to the recorder.
//!
//! It is divided into lanes. A lane is a ring buffer of 64-bit words with one writer at a time, so a writer that is
//! stopped or killed holds up no other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A lane starts with a page that holds only its counters. Its ring follows. Both sizes are in words.
const HEADER_SIZE: usize = 512;
const CAPACITY: usize = 1 << 16;
const LANE_SIZE: usize = HEADER_SIZE + CAPACITY;

/// The index of the word that holds the time at which a writer took the lane, or 0 if the lane is free.
const TAKEN_AT: usize = 0;
/// The index of the count of words written.
const HEAD: usize = 1;
/// The index of the count of words read.
const TAIL: usize = 8;

/// A writer that has held a lane for this many nanoseconds is taken to have been killed.
const ABANDONED: u64 = 60_000_000_000;

type LaneWords = [AtomicU64; LANE_SIZE];

/// All the lanes of one recorder.
#[derive(Clone, Copy)]
pub struct Lanes<'a>(&'a [LaneWords]);

/// The right to write to one lane. Dropping it frees the lane.
pub struct Lane<'a>(&'a LaneWords);

impl<'a> Lanes<'a> {
    /// The size of so many lanes, in bytes. Only the lanes in use take memory.
    pub const fn size(lanes: usize) -> usize {
        lanes * LANE_SIZE * 8
    }

    /// The words must have started as zeros.
    pub fn new(words: &'a [AtomicU64]) -> Self {
        let (lanes, _rest) = words.as_chunks();
        Self(lanes)
    }

    pub fn count(self) -> usize {
        self.0.len()
    }

    /// Takes the first lane that is free and at most half full.
    pub fn take(self, now: u64) -> Option<Lane<'a>> {
        let take_if_free = |taken_at: u64| {
            let is_free = taken_at == 0 || now.saturating_sub(taken_at) > ABANDONED;
            is_free.then_some(now)
        };
        for lane in self.0 {
            let has_room = unread_words(lane) <= CAPACITY as u64 / 2;
            if has_room && lane[TAKEN_AT].fetch_update(Acquire, Relaxed, take_if_free).is_ok() {
                return Some(Lane(lane));
            }
        }
        None
    }

    /// Empties each lane into `buffer`, and calls `visit` with those bytes, which are whole messages.
    pub fn drain(self, buffer: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) {
        for lane in self.0 {
            // Writers take lanes from the first on, so none after an unused lane has been used.
            let is_unused = lane[HEAD].load(Relaxed) | lane[TAKEN_AT].load(Relaxed) == 0;
            if is_unused {
                break;
            }
            let head = lane[HEAD].load(Acquire);
            let tail = lane[TAIL].load(Relaxed);
            buffer.clear();
            // A profiled process can write any value to the counters.
            for position in (tail..head).take(CAPACITY) {
                buffer.extend(word_at(lane, position).load(Relaxed).to_ne_bytes());
            }
            lane[TAIL].store(head, Release);
            visit(buffer);
        }
    }
}

fn unread_words(lane: &LaneWords) -> u64 {
    lane[HEAD].load(Relaxed).wrapping_sub(lane[TAIL].load(Acquire))
}

fn word_at(lane: &LaneWords, position: u64) -> &AtomicU64 {
    &lane[HEADER_SIZE + position as usize % CAPACITY]
}

impl Lane<'_> {
    /// Appends a message, whose size is a multiple of 8. Returns `None` if there is no room.
    pub fn send(&mut self, message: &[u8]) -> Option<()> {
        let lane = self.0;
        let (words, _rest) = message.as_chunks();
        let mut head = lane[HEAD].load(Relaxed);
        if unread_words(lane).saturating_add(words.len() as u64) > CAPACITY as u64 {
            return None;
        }
        for &word in words {
            word_at(lane, head).store(u64::from_ne_bytes(word), Relaxed);
            head = head.wrapping_add(1);
        }
        lane[HEAD].store(head, Release);
        Some(())
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.0[TAKEN_AT].store(0, Release);
    }
}

#[test]
fn a_writer_that_never_ends_holds_up_no_other() {
    let words = Vec::from_iter((0..Lanes::size(2) / 8).map(|_| AtomicU64::new(0)));
    let lanes = Lanes::new(&words);
    std::mem::forget(lanes.take(1));
    for round in 0..100 {
        let message = [round; 40_000];
        let mut read = Vec::new();
        lanes.take(2).unwrap().send(&message).unwrap();
        lanes.drain(&mut Vec::new(), |bytes| read.extend_from_slice(bytes));
        assert_eq!(read, message);
    }
    let _second = lanes.take(2);
    assert!(lanes.take(3).is_none() && lanes.take(2 + ABANDONED).is_some());
}
