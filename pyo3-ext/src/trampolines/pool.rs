//! Which trampoline stands for which function.
//!
//! Code objects with the same name, file and line usually share one, so code that is compiled over and over
//! costs neither memory nor records. Profilers cope badly with an address that changes its name, so a
//! trampoline without users is renamed only when [`IDLE_KEPT`] others have fallen idle after it.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use jitperf_agent::{Agent, Function, Unwind};
use pyo3::PyResult;
use pyo3::exceptions::PyRuntimeError;
use rustc_hash::FxBuildHasher;

use super::arena::{Arena, Trampoline};
use crate::cpu;
use crate::error::exception;

const IDLE_KEPT: usize = 1 << 16;
const RECENT: usize = 1 << 15;

/// What a profile shows of a Python function.
#[derive(Hash)]
pub(super) struct Label<'a> {
    pub(super) name: &'a str,
    pub(super) file: &'a str,
    pub(super) line: u32,
}

/// One user's claim on a slot, to be given back with [`Pool::release`].
#[derive(Clone, Copy)]
pub(super) struct Lease(pub(super) u32);

struct Slot {
    trampoline: Trampoline,
    /// The hash of the label.
    key: u64,
    users: u32,
    /// Whether it is in `Pool::idle`. It may have found a user again since.
    queued: bool,
}

pub(super) struct Pool {
    arena: Arena,
    slots: Vec<Slot>,
    /// By a key's low bits, its high half and its slot. Forgetting one costs only a second trampoline, and
    /// a table this small stays in the CPU's cache.
    recent: Vec<(u32, u32)>,
    idle: VecDeque<u32>,
    symbol: String,
}

impl Pool {
    pub(super) fn new() -> Self {
        let (arena, slots, idle, symbol) = Default::default();
        Self { arena, slots, recent: vec![(0, 0); RECENT], idle, symbol }
    }

    /// A trampoline that has been logged with this label.
    pub(super) fn lease(&mut self, label: &Label<'_>) -> PyResult<(Lease, Trampoline)> {
        let key = FxBuildHasher.hash_one(label);
        let (place, high_half) = (key as usize % RECENT, (key >> 32) as u32);
        let (seen, mut index) = self.recent[place];
        if seen != high_half || self.slots.get(index as usize).is_none_or(|slot| slot.key != key) {
            index = self.add(key, label)?;
            self.recent[place] = (high_half, index);
        }
        let slot = &mut self.slots[index as usize];
        slot.users += 1;
        Ok((Lease(index), slot.trampoline))
    }

    pub(super) fn trampoline(&self, lease: Lease) -> Option<Trampoline> {
        Some(self.slots.get(lease.0 as usize)?.trampoline)
    }

    pub(super) fn release(&mut self, lease: Lease) {
        let Some(slot) = self.slots.get_mut(lease.0 as usize) else { return };
        slot.users -= 1;
        if slot.users == 0 && !slot.queued {
            slot.queued = true;
            self.idle.push_back(lease.0);
        }
    }

    fn add(&mut self, key: u64, label: &Label<'_>) -> PyResult<u32> {
        let recycled = self.recycle();
        let trampoline = match recycled {
            Some(index) => self.slots[index as usize].trampoline,
            None => self.arena.take().map_err(|error| {
                PyRuntimeError::new_err(format!("cannot map executable memory for trampolines: {error}"))
            })?,
        };
        self.symbol.clear();
        self.symbol.extend(["py::", label.name, ":", label.file]);
        let lines = [(0, label.line)];
        let function = Function::new(&self.symbol, cpu::TRAMPOLINE)
            .at(trampoline.address() as u64)
            .lines(label.file, &lines)
            .unwind(Unwind::Steps(cpu::TRAMPOLINE_STEPS));
        Agent::global().and_then(|agent| agent.log(function)).map_err(exception)?;

        let slot = Slot { trampoline, key, users: 0, queued: false };
        let index = recycled.unwrap_or(self.slots.len() as u32);
        match self.slots.get_mut(index as usize) {
            Some(old) => *old = slot,
            None => self.slots.push(slot),
        }
        Ok(index)
    }

    fn recycle(&mut self) -> Option<u32> {
        while self.idle.len() > IDLE_KEPT {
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
