//! Remembers which hooks have seen which named code, so that two hooks do not both log it.
//!
//! This is a cache of fixed size and without a lock, since the C interface writes to it for every function.
//! If an entry is lost, its code may be logged twice.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_agent::read_memory;

use crate::settings::Hook;
use crate::sys::Zeroed;

/// Code is known by its address and at most this many of its first bytes. Hooks may disagree on its size.
pub(crate) const HEAD: usize = jitperf::Observer::HEAD;

const SLOT_BITS: u32 = 17;
static SLOTS: Zeroed<{ 1 << SLOT_BITS }> = Zeroed::new();

/// One slot's content, packed so that a single store changes it. From the lowest bit, it has 8 bits for the set of hooks
/// that have seen the code, 8 for the length of the code's head less one, and 48 of a hash of the address and the head.
#[derive(Clone, Copy, PartialEq, Eq)]
struct SeenCode(u64);

impl SeenCode {
    fn new(address: u64, head: &[u8], hooks: u8) -> Self {
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut hash = mix(0, address);
        let (words, last_bytes) = head.as_chunks();
        for &word in words {
            hash = mix(hash, u64::from_ne_bytes(word));
        }
        for &byte in last_bytes {
            hash = mix(hash, byte.into());
        }
        let length_less_one = head.len().wrapping_sub(1) as u8;
        Self((hash & !0xffff) | (u64::from(length_less_one) << 8) | u64::from(hooks))
    }

    fn hooks(self) -> u8 {
        self.0 as u8
    }

    fn head_length(self) -> usize {
        usize::from((self.0 >> 8) as u8) + 1
    }

    /// Whether this describes the bytes that are at `address` now.
    fn is_code_now_at(self, address: u64) -> bool {
        let mut buffer = [0; HEAD];
        let head = &mut buffer[..self.head_length()];
        self.hooks() != 0
            && read_memory(address as usize, head).is_ok()
            && Self::new(address, head, self.hooks()) == self
    }
}

/// Neighbouring functions get neighbouring slots, so a small JIT touches few pages.
fn slot(address: u64) -> Option<&'static AtomicU64> {
    let unit = address >> 4;
    let index = unit.wrapping_add((unit >> SLOT_BITS).wrapping_mul(0x9e37_79b9)) % (1 << SLOT_BITS);
    Some(&SLOTS.get()?[index as usize])
}

/// Notes that `hook` has logged the code under a name.
pub(crate) fn remember(hook: Hook, address: u64, code: &[u8]) {
    if let Some(slot) = slot(address) {
        let head = &code[..code.len().min(HEAD)];
        slot.store(SeenCode::new(address, head, hook as u8).0, Relaxed);
    }
}

/// Whether the code that is at `address` now has been logged under a name.
pub(crate) fn is_named(address: u64) -> bool {
    slot(address).is_some_and(|slot| SeenCode(slot.load(Relaxed)).is_code_now_at(address))
}

/// Whether another hook has logged the code first. If so, `hook` is noted as having seen it too.
///
/// A hook that comes to an address a second time tells of a
/// new function, even if the bytes are the same.
pub(crate) fn by_another(hook: Hook, address: u64) -> bool {
    let Some(slot) = slot(address) else { return false };
    let seen = SeenCode(slot.load(Relaxed));
    let is_new_to_hook = seen.hooks() & hook as u8 == 0;
    is_new_to_hook
        && seen.is_code_now_at(address)
        && slot.compare_exchange(seen.0, seen.0 | hook as u64, Relaxed, Relaxed).is_ok()
}
