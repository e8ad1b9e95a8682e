//! Memory that the recorder shares with all its Python processes, for their messages.
//!
//! It is several queues, each with one writer at a time. So a writer that is stopped or killed holds up no other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// In words.
const CAPACITY: usize = 1 << 16;
/// The counters have a page to themselves.
const LANE_SIZE: usize = 512 + CAPACITY;
/// When its writer took it, or 0.
const TAKEN_AT: usize = 0;
/// How many words have been written, and how many read.
const HEAD: usize = 1;
const TAIL: usize = 8;
/// After so many nanoseconds, a writer is taken to have been killed.
const ABANDONED: u64 = 60_000_000_000;

#[derive(Clone, Copy)]
pub struct Lanes<'a>(&'a [[AtomicU64; LANE_SIZE]]);

/// The right to write to one queue.
pub struct Lane<'a>(&'a [AtomicU64; LANE_SIZE]);

impl<'a> Lanes<'a> {
    /// In bytes. Only the lanes in use take memory.
    pub const fn size(lanes: usize) -> usize {
        lanes * LANE_SIZE * 8
    }

    /// The words start as zeros.
    pub fn new(words: &'a [AtomicU64]) -> Self {
        Self(words.as_chunks().0)
    }

    pub fn count(self) -> usize {
        self.0.len()
    }

    /// The first lane that is free and at most half full.
    pub fn take(self, now: u64) -> Option<Lane<'a>> {
        let is_free = |taken_at: u64| taken_at == 0 || now.saturating_sub(taken_at) > ABANDONED;
        let mut roomy = self.0.iter().filter(|lane| used(lane) <= CAPACITY as u64 / 2);
        roomy
            .find(|lane| {
                lane[TAKEN_AT].fetch_update(Acquire, Relaxed, |it| is_free(it).then_some(now)).is_ok()
            })
            .map(Lane)
    }

    /// Visits what each lane has, which is whole messages.
    pub fn drain(self, buffer: &mut Vec<u8>, mut visit: impl FnMut(&[u8])) {
        // Lanes are taken from the first on.
        for lane in
            self.0.iter().take_while(|lane| lane[HEAD].load(Relaxed) | lane[TAKEN_AT].load(Relaxed) != 0)
        {
            let (head, tail) = (lane[HEAD].load(Acquire), lane[TAIL].load(Relaxed));
            buffer.clear();
            (tail..head)
                .take(CAPACITY)
                .for_each(|at| buffer.extend(word(lane, at).load(Relaxed).to_ne_bytes()));
            lane[TAIL].store(head, Release);
            visit(buffer);
        }
    }
}

fn used(lane: &[AtomicU64; LANE_SIZE]) -> u64 {
    lane[HEAD].load(Relaxed).wrapping_sub(lane[TAIL].load(Acquire))
}

fn word(lane: &[AtomicU64; LANE_SIZE], position: u64) -> &AtomicU64 {
    &lane[LANE_SIZE - CAPACITY + position as usize % CAPACITY]
}

impl Lane<'_> {
    /// `None` if there is no room.
    pub fn send(&mut self, message: &[u8]) -> Option<()> {
        let (words, head) = (message.as_chunks().0, self.0[HEAD].load(Relaxed));
        if used(self.0).saturating_add(words.len() as u64) > CAPACITY as u64 {
            return None;
        }
        for (index, bytes) in (0..).zip(words) {
            word(self.0, head.wrapping_add(index)).store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        self.0[HEAD].store(head.wrapping_add(words.len() as u64), Release);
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
        let (message, mut read) = ([round; 40_000], Vec::new());
        lanes.take(2).unwrap().send(&message).unwrap();
        lanes.drain(&mut Vec::new(), |bytes| read.extend_from_slice(bytes));
        assert_eq!(read, message);
    }
    let _second = lanes.take(2);
    assert!(lanes.take(3).is_none() && lanes.take(2 + ABANDONED).is_some());
}
