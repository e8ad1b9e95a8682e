//! Which trampoline stands for which function.
//!
//! Functions with the same name, file and line usually share one, so code that is compiled over and over
//! costs neither memory nor records. Profilers cope badly with an address that changes its name, so a
//! trampoline without users is renamed only when [`IDLE_KEPT`] others have fallen idle after it, or when there
//! is no room for a new one.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::arena::Arena;
use crate::platform::sys::trampoline::{CODE, STEPS};
use crate::{Error, Function, Trampoline, Unwind};

const IDLE_KEPT: usize = 1 << 16;
const RECENT: usize = 1 << 15;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The hash of the name, the file and the line.
    key: u64,
    users: u32,
    /// The stretch of unbroken logging in which it was last logged.
    logged_in: Option<u32>,
    /// Whether it is in `Pool::idle`. It may have found a user again since.
    queued: bool,
}

#[derive(Default)]
pub(crate) struct Pool {
    arena: Arena,
    slots: Vec<Slot>,
    /// By a key's low bits, its high half and its slot. Forgetting one costs only a second trampoline, and
    /// a table this small stays in the CPU's cache.
    recent: Vec<(u32, u32)>,
    idle: VecDeque<u32>,
}

impl Pool {
    /// A trampoline that has been logged for this function in this `stretch`, by `log` if need be.
    pub(crate) fn lease(
        &mut self,
        (name, file, line): (&[u8], &[u8], u32),
        stretch: u32,
        log: impl FnOnce(&Function<'_>) -> Result<(), Error>,
    ) -> Result<Trampoline, Error> {
        self.recent.try_reserve_exact(RECENT - self.recent.len()).map_err(|_| Error::NO_MEMORY)?;
        self.recent.resize(RECENT, (0, 0));
        let key = FxBuildHasher.hash_one((name, file, line));
        let (place, high_half) = (key as usize % RECENT, (key >> 32) as u32);
        let (seen, mut index) = self.recent[place];
        if seen != high_half || self.slots.get(index as usize).is_none_or(|slot| slot.key != key) {
            index = self.unused_slot()?;
            self.slots[index as usize] = Slot { key, ..Slot::default() };
            self.recent[place] = (high_half, index);
        }
        let (trampoline, slot) = (self.trampoline(index as usize)?, &mut self.slots[index as usize]);
        slot.users = slot.users.saturating_add(1);
        if slot.logged_in != Some(stretch) {
            let lines = [(0, line)];
            let function = Function::new(name, CODE)
                .at(trampoline.address() as u64)
                .lines(file, if file.is_empty() { &[] } else { &lines })
                .unwind(Unwind::Steps(STEPS));
            log(&function).inspect_err(|_| self.release(trampoline.address()))?;
            self.slots[index as usize].logged_in = Some(stretch);
        }
        Ok(trampoline)
    }

    /// Does nothing if the address is not that of a trampoline in use.
    pub(crate) fn release(&mut self, address: usize) {
        let Some(index) = self.arena.number_of(address) else { return };
        let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.users > 0) else { return };
        slot.users -= 1;
        if slot.users == 0 && !slot.queued && self.idle.try_reserve(1).is_ok() {
            slot.queued = true;
            self.idle.push_back(index as u32);
        }
    }

    fn trampoline(&mut self, index: usize) -> Result<Trampoline, Error> {
        self.arena.get(index).map_err(|error| Error::Exhausted(error.raw_os_error().unwrap_or(libc::ENOMEM)))
    }

    fn unused_slot(&mut self) -> Result<u32, Error> {
        if let Some(index) = self.longest_idle(IDLE_KEPT) {
            return Ok(index);
        }
        if let Err(no_room) = self.trampoline(self.slots.len()) {
            return self.longest_idle(0).ok_or(no_room);
        }
        self.slots.try_reserve(1).map_err(|_| Error::NO_MEMORY)?;
        self.slots.push(Slot::default());
        Ok(self.slots.len() as u32 - 1)
    }

    /// The slot that has had no user for longest, if more than `kept` are idle.
    fn longest_idle(&mut self, kept: usize) -> Option<u32> {
        while self.idle.len() > kept {
            let index = self.idle.pop_front()?;
            let slot = &mut self.slots[index as usize];
            slot.queued = false;
            if slot.users == 0 {
                return Some(index);
            }
        }
        None
    }
}
