//! Remembers which hooks have seen which named code, so that two hooks do not both log it.
//!
//! This is a cache of fixed size and without a lock, since the C interface writes to it for every function.
//! An entry that is lost costs a second load.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jitperf_agent::read_memory;

use crate::settings::Hook;
use crate::sys::Zeroed;

/// Code is known by its address and at most this many of its first bytes. Hooks may disagree on its size.
pub(crate) const HEAD: usize = jitperf::Observer::HEAD;

const SLOT_BITS: u32 = 17;
static SLOTS: Zeroed<{ 1 << SLOT_BITS }> = Zeroed::new();

/// From the lowest bit: 8 bits of hooks, 8 of the head's length less one, and 48 of a hash.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry(u64);

impl Entry {
    fn new(address: u64, head: &[u8], hooks: u8) -> Self {
        let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (words, bytes) = head.as_chunks();
        let words = words.iter().map(|&word| u64::from_ne_bytes(word));
        let hash = words.chain(bytes.iter().map(|&byte| byte.into())).fold(mix(0, address), mix);
        Self(hash & !0xffff | u64::from(head.len().wrapping_sub(1) as u8) << 8 | u64::from(hooks))
    }

    fn hooks(self) -> u8 {
        self.0 as u8
    }

    fn is_code_now_at(self, address: u64) -> bool {
        let head = &mut [0; HEAD][..=usize::from((self.0 >> 8) as u8)];
        self.hooks() != 0
            && read_memory(address as usize, head).is_ok()
            && Self::new(address, head, self.hooks()) == self
    }
}

/// Neighbours get neighbouring slots, so a small JIT touches few pages.
fn slot(address: u64) -> Option<&'static AtomicU64> {
    let unit = address >> 4;
    let index = unit.wrapping_add((unit >> SLOT_BITS).wrapping_mul(0x9e37_79b9)) % (1 << SLOT_BITS);
    Some(&SLOTS.get()?[index as usize])
}

/// Notes that `hook` has logged the code under a name.
pub(crate) fn remember(hook: Hook, address: u64, code: &[u8]) {
    if let Some(slot) = slot(address) {
        slot.store(Entry::new(address, &code[..code.len().min(HEAD)], hook as u8).0, Relaxed);
    }
}

/// Whether the code that is at `address` now has been logged under a name.
pub(crate) fn is_named(address: u64) -> bool {
    slot(address).is_some_and(|slot| Entry(slot.load(Relaxed)).is_code_now_at(address))
}

/// Whether another hook has logged the code first. A hook that comes to an address a second time tells of a
/// new function, even if the bytes are the same.
pub(crate) fn by_another(hook: Hook, address: u64) -> bool {
    slot(address).is_some_and(|slot| {
        let entry = Entry(slot.load(Relaxed));
        entry.hooks() & hook as u8 == 0
            && entry.is_code_now_at(address)
            && slot.compare_exchange(entry.0, entry.0 | hook as u64, Relaxed, Relaxed).is_ok()
    })
}
