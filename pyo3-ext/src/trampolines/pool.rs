//! Which trampoline stands for which function.
//!
//! Code objects with the same name, file and line share one, so code that is compiled over and over costs
//! neither memory nor records. Profilers cope badly with an address that changes its name, so a trampoline
//! without users is renamed only when [`IDLE_KEPT`] others have fallen idle after it.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use jitperf_agent::{Agent, Function, Unwind};
use pyo3::PyResult;
use pyo3::exceptions::PyRuntimeError;
use rustc_hash::FxHashMap;

use super::arena::{Arena, Trampoline};
use crate::cpu;
use crate::error::exception;

const IDLE_KEPT: usize = 1 << 16;

/// What a profile shows of a Python function.
pub(super) struct Label<'a> {
    pub(super) name: &'a str,
    pub(super) file: &'a str,
    pub(super) line: u32,
}

/// One user's claim on a trampoline, to be given back with [`Pool::release`].
pub(super) struct Lease {
    pub(super) trampoline: Trampoline,
    slot: u32,
}

struct Slot {
    trampoline: Trampoline,
    /// The hash of the label.
    key: u64,
    users: u32,
    /// Whether it is in `Pool::idle`. It may have found a user again since.
    queued: bool,
}

#[derive(Default)]
pub(super) struct Pool {
    arena: Arena,
    slots: Vec<Slot>,
    by_key: FxHashMap<u64, u32>,
    idle: VecDeque<u32>,
    symbol: String,
}

impl Pool {
    /// A trampoline that has been logged with this label.
    pub(super) fn lease(&mut self, label: &Label<'_>) -> PyResult<Lease> {
        self.symbol.clear();
        self.symbol.extend(["py::", label.name, ":", label.file]);
        let mut hasher = DefaultHasher::new();
        (&self.symbol, label.line).hash(&mut hasher);
        let key = hasher.finish();
        let index = match self.by_key.get(&key) {
            Some(&index) => index,
            None => self.add(key, label)?,
        };
        let slot = &mut self.slots[index as usize];
        slot.users += 1;
        Ok(Lease { trampoline: slot.trampoline, slot: index })
    }

    pub(super) fn release(&mut self, lease: Lease) {
        let slot = &mut self.slots[lease.slot as usize];
        slot.users -= 1;
        if slot.users == 0 && !slot.queued {
            slot.queued = true;
            self.idle.push_back(lease.slot);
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
        self.by_key.insert(key, index);
        Ok(index)
    }

    fn recycle(&mut self) -> Option<u32> {
        while self.idle.len() > IDLE_KEPT {
            let index = self.idle.pop_front()?;
            let slot = &mut self.slots[index as usize];
            slot.queued = false;
            if slot.users == 0 {
                self.by_key.remove(&slot.key);
                return Some(index);
            }
        }
        None
    }
}
