//! Copies of stacks that are too long for a sample, and that a thread has sent in pieces beside it.

use std::collections::BTreeMap;

use jitperf_sampler::{LONGEST_STACK, StackPiece};

/// A process can write any messages at all. Beyond this size, the copies that are kept keep new ones out.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// What a copy takes beside its bytes.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub(crate) struct LongStacks {
    copies: BTreeMap<CopyKey, Vec<u8>>,
    kept_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CopyKey {
    time: u64,
    tid: u32,
}

impl LongStacks {
    /// Takes a piece, which has arrived at `now`. A copy that lacks a piece is dropped, and its sample keeps its own.
    pub(crate) fn receive(&mut self, piece: StackPiece<'_>, now: u64) {
        let key = CopyKey { time: piece.time, tid: piece.tid };
        let mut copy = self.remove(key).unwrap_or_default();
        let size = copy.len() + piece.bytes.len();
        let follows_on = piece.offset == copy.len() as u64;
        if follows_on && piece.time <= now && size <= LONGEST_STACK && self.kept_bytes < MOST_KEPT_BYTES {
            copy.extend_from_slice(piece.bytes);
            self.kept_bytes += size + OVERHEAD;
            self.copies.insert(key, copy);
        }
    }

    /// The copy that the thread has made at this time.
    #[inline]
    pub(crate) fn get(&self, tid: u32, time: u64) -> Option<&[u8]> {
        self.copies.get(&CopyKey { time, tid }).map(Vec::as_slice)
    }

    /// Drops what no sample from `time` on can need.
    pub(crate) fn forget_before(&mut self, time: u64) {
        while let Some((&key, _)) = self.copies.first_key_value()
            && key.time < time
        {
            self.remove(key);
        }
    }

    fn remove(&mut self, key: CopyKey) -> Option<Vec<u8>> {
        let copy = self.copies.remove(&key)?;
        self.kept_bytes -= copy.len() + OVERHEAD;
        Some(copy)
    }
}

#[test]
fn a_copy_is_kept_only_if_its_pieces_follow_one_another() {
    let mut stacks = LongStacks::default();
    for (tid, offset) in [(1, 0), (2, 0), (1, 2), (2, 4)] {
        stacks.receive(StackPiece { tid, time: 10, offset, bytes: b"ab" }, 20);
    }
    assert_eq!((stacks.get(1, 10), stacks.get(2, 10)), (Some(&b"abab"[..]), None));
    stacks.forget_before(11);
    assert_eq!((stacks.get(1, 10), stacks.kept_bytes), (None, 0));
}
