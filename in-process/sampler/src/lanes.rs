//! The memory that carries messages from all profiled processes to the recorder.
//!
//! It is divided into lanes. A lane is a ring buffer of 64-bit words with one writer at a time, so a writer that is
//! stopped or killed holds up no other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::message;

/// A lane starts with a page that holds only its counters. Its ring follows. Both sizes are in words.
const HEADER_SIZE: usize = 512;
const CAPACITY: usize = 1 << 18;
const LANE_SIZE: usize = HEADER_SIZE + CAPACITY;

/// The index of the word that holds the time at which a writer took the lane, or 0 if the lane is free.
const TAKEN_AT: usize = 0;
/// The index of the count of words written.
const HEAD: usize = 1;
/// The index of the id of the thread that has taken the lane.
const WRITER: usize = 2;
/// The index of the count of words read.
const TAIL: usize = 8;
/// The index, in the first lane, of a word that is 0 for as long as the recorder listens.
const IS_CLOSED: usize = 16;

/// A writer takes only a lane in which so many words are free: the longest stack, and a walk beside it.
const LEAST_ROOM: u64 = (crate::LONGEST_STACK as u64 + (256 << 10)) / 8;

/// After a lane has been held for this many nanoseconds, the recorder checks whether its writer is still alive.
const SUSPICIOUS: u64 = 1_000_000_000;

type LaneWords = [AtomicU64; LANE_SIZE];

/// All the lanes of one recorder.
#[derive(Clone, Copy)]
pub struct Lanes<'a>(&'a [LaneWords]);

/// The right to write to one lane. Dropping it frees the lane, and shows the recorder all its new messages at once.
pub struct Lane<'a> {
    words: &'a LaneWords,
    /// The count of words written, including those that the recorder cannot see yet.
    head: u64,
}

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

    /// Tells all writers that nobody will read any more.
    pub fn close(self) {
        if let Some(first) = self.0.first() {
            first[IS_CLOSED].store(1, Relaxed);
        }
    }

    pub fn is_closed(self) -> bool {
        self.0.first().is_none_or(|first| first[IS_CLOSED].load(Relaxed) != 0)
    }

    /// Takes the first lane that is free and has room for all messages of a sample.
    pub fn take(self, tid: u32, now: u64) -> Option<Lane<'a>> {
        for lane in self.0 {
            let has_room = unread_words(lane) <= CAPACITY as u64 - LEAST_ROOM;
            if has_room && lane[TAKEN_AT].compare_exchange(0, now, Acquire, Relaxed).is_ok() {
                lane[WRITER].store(tid.into(), Relaxed);
                return Some(Lane { words: lane, head: lane[HEAD].load(Relaxed) });
            }
        }
        None
    }

    /// Frees the lanes of writers that have died, as when another thread has ended their process.
    pub fn free_abandoned(self, now: u64, is_alive: impl Fn(u32) -> bool) {
        for lane in self.used() {
            let taken_at = lane[TAKEN_AT].load(Relaxed);
            let is_suspicious = taken_at != 0 && now.saturating_sub(taken_at) > SUSPICIOUS;
            if is_suspicious && !is_alive(lane[WRITER].load(Relaxed) as u32) {
                let _is_free_already = lane[TAKEN_AT].compare_exchange(taken_at, 0, Relaxed, Relaxed);
            }
        }
    }

    /// Writers take lanes from the first on, so none after an unused lane has been used.
    fn used(self) -> impl Iterator<Item = &'a LaneWords> {
        self.0.iter().take_while(|lane| lane[WRITER].load(Relaxed) | lane[TAKEN_AT].load(Relaxed) != 0)
    }

    /// Empties each lane into `buffer`, and calls `visit` with those bytes, which are whole messages.
    pub fn drain(self, buffer: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) {
        for lane in self.used() {
            let head = lane[HEAD].load(Acquire);
            let tail = lane[TAIL].load(Relaxed);
            buffer.clear();
            // A profiled process can write any value to the counters.
            for position in (tail..head).take(CAPACITY) {
                buffer.extend_from_slice(&word_at(lane, position).load(Relaxed).to_ne_bytes());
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
        let (words, _rest) = message.as_chunks();
        self.send_words(words.len(), words.iter().map(|&word| u64::from_ne_bytes(word)))
    }

    /// Appends a message that has these words, the size of `bytes` as a further word, and then `bytes`.
    pub(crate) fn send_fields(&mut self, variant: u16, words: &[u64], bytes: &[u8]) -> Option<()> {
        let count = 2 + words.len() + bytes.len().div_ceil(8);
        let header = message::header(variant, u16::try_from(count * 8).ok()?);
        let (whole_words, rest) = bytes.as_chunks();
        let mut padded_rest = [0; 8];
        padded_rest[..rest.len()].copy_from_slice(rest);
        let fields = [header].into_iter().chain(words.iter().copied()).chain([bytes.len() as u64]);
        let contents = whole_words.iter().chain([&padded_rest]).map(|&word| u64::from_ne_bytes(word));
        self.send_words(count, fields.chain(contents))
    }

    /// Appends the first `count` words, or nothing.
    fn send_words(&mut self, count: usize, words: impl Iterator<Item = u64>) -> Option<()> {
        let unread = self.head.wrapping_sub(self.words[TAIL].load(Acquire));
        if unread.saturating_add(count as u64) > CAPACITY as u64 {
            return None;
        }
        let (lane, mut head) = (self.words, self.head);
        for word in words.take(count) {
            word_at(lane, head).store(word, Relaxed);
            head = head.wrapping_add(1);
        }
        self.head = head;
        Some(())
    }
}

impl Drop for Lane<'_> {
    fn drop(&mut self) {
        self.words[HEAD].store(self.head, Release);
        self.words[TAKEN_AT].store(0, Release);
    }
}

#[test]
fn a_writer_that_never_ends_holds_up_no_other() {
    let words = Vec::from_iter((0..Lanes::size(2) / 8).map(|_| AtomicU64::new(0)));
    let lanes = Lanes::new(&words);
    std::mem::forget(lanes.take(7, 1));
    for round in 0..100 {
        let message = [round; 40_000];
        let mut read = Vec::new();
        lanes.take(8, 2).unwrap().send(&message).unwrap();
        lanes.drain(&mut Vec::new(), |bytes| read.extend_from_slice(bytes));
        assert_eq!(read, message);
    }
    let _second = lanes.take(8, 2);
    lanes.free_abandoned(3 + SUSPICIOUS, |_| true);
    assert!(lanes.take(9, 3).is_none());
    lanes.free_abandoned(3 + SUSPICIOUS, |tid| tid != 7);
    assert!(lanes.take(9, 3).is_some());
}
