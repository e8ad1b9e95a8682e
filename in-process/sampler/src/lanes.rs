//! The memory that carries messages from all profiled processes to the recorder.
//!
//! It is divided into lanes. A lane is a ring buffer of 64-bit words with one writer at a time, so a writer that is
//! stopped or killed holds up no other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use crate::{message, sys};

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
/// The index, in the first lane, of a word that is not 0 during one of the recorder's rounds.
const IS_IN_ROUND: usize = 17;

/// A writer takes only a lane with so many bytes free for a walk and its descriptions.
const LEAST_ROOM: usize = 256 << 10;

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

    /// The recorder says so before it drains the lanes, and takes it back once it has acted on their messages.
    pub fn set_in_round(self, is_in_round: bool) {
        if let Some(first) = self.0.first() {
            first[IS_IN_ROUND].store(is_in_round.into(), Relaxed);
            fence(SeqCst);
        }
    }

    /// If this is false, the recorder will read all that has been sent before it looks at the process again.
    pub fn is_in_round(self) -> bool {
        fence(SeqCst);
        self.0.first().is_some_and(|first| first[IS_IN_ROUND].load(Relaxed) != 0)
    }

    /// Takes the first lane that is free and has room for a walk.
    pub fn take(self, tid: u32, now: u64) -> Option<Lane<'a>> {
        self.take_for_stack(tid, now, 0)
    }

    /// The same, with room for a stack of `size` bytes too.
    pub fn take_for_stack(self, tid: u32, now: u64, size: usize) -> Option<Lane<'a>> {
        let most_unread = CAPACITY.checked_sub((LEAST_ROOM + size) / 8)? as u64;
        for lane in self.0 {
            let has_room = unread_words(lane) <= most_unread;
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
            // A profiled process can write any value to the counters.
            buffer.resize(head.saturating_sub(tail).min(CAPACITY as u64) as usize * 8, 0);
            for (bytes, position) in buffer.as_chunks_mut().0.iter_mut().zip(tail..head) {
                *bytes = word_at(lane, position).load(Relaxed).to_ne_bytes();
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

    /// As [`Self::send_fields`], with up to `size` bytes from the process of the thread `tid`. The kernel copies them
    /// straight into the lane. Returns how many could be read.
    pub(crate) fn send_memory(
        &mut self,
        variant: u16,
        words: &[u64],
        tid: u32,
        address: u64,
        size: usize,
    ) -> Option<usize> {
        let fields = 2 + words.len();
        self.require_room(fields + size.div_ceil(8))?;
        let start = self.head.wrapping_add(fields as u64) as usize % CAPACITY;
        let (after_wrap, before_wrap) = self.words[HEADER_SIZE..].split_at(start);
        let read_size = sys::read_into_shared(tid, address, size, [before_wrap, after_wrap]);

        let count = fields + read_size.div_ceil(8);
        let header = message::header(variant, u16::try_from(count * 8).ok()?);
        self.send_words(fields, [header].into_iter().chain(words.iter().copied()).chain([read_size as u64]))?;
        self.head = self.head.wrapping_add((count - fields) as u64);
        Some(read_size)
    }

    fn require_room(&self, words: usize) -> Option<()> {
        let unread = self.head.wrapping_sub(self.words[TAIL].load(Acquire));
        (unread.saturating_add(words as u64) <= CAPACITY as u64).then_some(())
    }

    /// Appends the first `count` words, or nothing.
    fn send_words(&mut self, count: usize, words: impl Iterator<Item = u64>) -> Option<()> {
        self.require_room(count)?;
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

#[test]
fn a_stack_arrives_whole_wherever_the_lane_wraps() {
    let words = Vec::from_iter((0..Lanes::size(1) / 8).map(|_| AtomicU64::new(0)));
    let lanes = Lanes::new(&words);
    let stack = Vec::from_iter((0..700_001).map(|index| (index % 251) as u8));
    let moment = crate::SampleMoment { stack_pointer: stack.as_ptr().addr() as u64, ..Default::default() };
    for _ in 0..7 {
        let mut lane = lanes.take_for_stack(1, 1, stack.len()).unwrap();
        crate::send_stack(&mut lane, std::process::id(), moment, stack.len()).unwrap();
        drop(lane);
        let mut received = Vec::new();
        lanes.drain(&mut Vec::new(), |mut bytes| {
            while let Some(message) = crate::WalkerMessage::split_off(&mut bytes) {
                received.extend_from_slice(crate::StackPiece::parse(message).unwrap().bytes);
            }
        });
        assert!(received == stack);
    }
}
