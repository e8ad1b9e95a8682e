//! Puts a VM's declaration and its threads' roots where a profiler finds them. [`published`] has the layout.
//!
//! Nothing here takes a lock or is ever freed, so a profiler may read at any moment, and a forked child may go on.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use jitdump_format::INTERPRETED;
use jitperf_declaration::Declaration;
use jitperf_declaration::published::{self, ROOTS_IN_A_BLOCK, WORDS};
use jitperf_guest::{Slot, keeping_errno};

use super::sys::{self, FRAMES_SECTION};
use crate::Error;

#[repr(C)]
struct Block {
    next_address: AtomicU64,
    slots: [RootSlot; ROOTS_IN_A_BLOCK],
    /// The same as `next_address`, for this module's own use.
    next: Slot<Block>,
}

#[derive(Default)]
#[repr(C)]
struct RootSlot {
    /// It is 0 while the slot is free.
    pthread_self: AtomicU64,
    tid: AtomicU64,
    root: AtomicU64,
}

/// Frees the thread's slot when the thread ends.
struct OwnSlot(Cell<Option<&'static RootSlot>>);

static DECLARED: Slot<[u64; WORDS]> = Slot::new();
static FIRST_BLOCK: Slot<Block> = Slot::new();

thread_local! {
    static OWN_SLOT: OwnSlot = const { OwnSlot(Cell::new(None)) };
}

pub(crate) fn name_of_bytecode(name: &[u8]) -> Vec<u8> {
    [INTERPRETED, name].concat()
}

pub(crate) fn declare(declaration: &Declaration) -> Result<(), Error> {
    let words = published::encode(declaration);
    match DECLARED.replace(None, words) {
        Ok(kept) => {
            FRAMES_SECTION.declaration.store(address_of(kept), Relaxed);
            sys::tell_preload_library();
            Ok(())
        }
        Err(earlier) if *earlier == words => Ok(()),
        Err(_) => Err(Error::Invalid("the process has another declaration of frames already")),
    }
}

#[inline]
pub(crate) fn set_root(root: usize) {
    // A thread that is ending has no slot any more, and runs no interpreter that could be sampled for long.
    let _has_ended = OWN_SLOT.try_with(|own| {
        let slot = own.0.get().unwrap_or_else(|| own.claim());
        slot.root.store(root as u64, Relaxed);
    });
}

impl OwnSlot {
    #[cold]
    fn claim(&self) -> &'static RootSlot {
        let pthread_self = sys::pthread_self();
        // After a fork, a thread of the parent's may have left a slot under the same address.
        let inherited = slots().find(|slot| slot.pthread_self.load(Relaxed) == pthread_self);
        let slot = inherited.unwrap_or_else(|| keeping_errno(|| claim_free_slot(pthread_self)));
        slot.tid.store(jitperf_guest::thread_id().into(), Relaxed);
        self.0.set(Some(slot));
        slot
    }
}

impl Drop for OwnSlot {
    fn drop(&mut self) {
        if let Some(slot) = self.0.take() {
            slot.root.store(0, Relaxed);
            slot.pthread_self.swap(0, AcqRel);
        }
    }
}

fn slots() -> impl Iterator<Item = &'static RootSlot> {
    std::iter::successors(FIRST_BLOCK.get(), |block| block.next.get()).flat_map(|block| &block.slots)
}

fn claim_free_slot(pthread_self: u64) -> &'static RootSlot {
    let mut link = &FIRST_BLOCK;
    let mut published_link = &FRAMES_SECTION.first_block;
    loop {
        let block =
            link.get().unwrap_or_else(|| link.replace(None, Block::new()).unwrap_or_else(|other| other));
        published_link.store(address_of(block), Relaxed);
        let is_claimed =
            |slot: &&RootSlot| slot.pthread_self.compare_exchange(0, pthread_self, Acquire, Relaxed).is_ok();
        if let Some(slot) = block.slots.iter().find(is_claimed) {
            return slot;
        }
        link = &block.next;
        published_link = &block.next_address;
    }
}

impl Block {
    fn new() -> Self {
        Self {
            next_address: AtomicU64::new(0),
            slots: std::array::from_fn(|_| RootSlot::default()),
            next: Slot::new(),
        }
    }
}

fn address_of<T>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}
