//! What an agent has in one process, and what it hands down through `fork`.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;
use std::{process, thread};

use jitdump_format::Logging;
use jitperf_guest::Process;

use super::buffer::Buffer;
use super::debug_record::InlineEncoder;
use super::doorbell::Wishes;
use super::dump::{Logged, Parts};
use super::footprint::Footprint;
use super::group::{Group, Stamp};
use super::output::{Call, Output};
use super::resolve::{DumpViews, InheritedDump};
use super::stock_perf::Reserve;
use super::sys;
use super::tables::TableBuffers;
use crate::function::Code;
use crate::{Error, Function, FunctionId, ResolvedFrame, Settings, Unwind};

/// A child inherits its parent's functions, so it must not reuse their numbers or their shadow addresses.
///
/// Only the holder of the session's lock changes this. It is atomic so that a fork at any moment copies
/// sound values.
#[derive(Default)]
pub(crate) struct Lineage {
    last_index: AtomicU64,
    reserve: Reserve,
    pub(crate) footprint: Footprint,
    /// Whether the dump was handed over. Then opening a file may be what a sandbox kills for.
    is_confined: AtomicBool,
}

impl Lineage {
    pub(crate) fn has_issued(&self, index: u64) -> bool {
        index <= self.last_index.load(Relaxed)
    }
}

pub(crate) struct Session {
    pub(crate) process: Process,
    pub(crate) pid: u32,
    path: Mutex<Option<PathBuf>>,
    /// The oldest comes first.
    inherited_dumps: Vec<InheritedDump>,
    // Not parking_lot's, whose global table of waiters can be left locked in a forked child.
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) output: Output,
    buffers: Buffers,
    stock_perf: bool,
    /// How often logging had been switched when the dump last heard of it, and whether it was then off.
    switches_marked: (u32, bool),
    pub(crate) waking: Waking,
}

/// How a dormant agent stands with profilers in this process.
#[derive(Default)]
pub(crate) struct Waking {
    pub(crate) is_awake: bool,
    /// Whether it counts among those that keep the doorbell ringing.
    pub(crate) has_entered: bool,
    /// When to see next whether the profilers are alive.
    pub(crate) next_check: u64,
}

/// Reused from call to call, so that the usual one allocates nothing.
#[derive(Default)]
struct Buffers {
    checked_copy: Vec<u8>,
    tables: TableBuffers,
    inlines: InlineEncoder,
    records: Buffer,
}

impl Session {
    /// `parent` is the session that has been inherited through a fork.
    pub(crate) fn new(
        process: Process,
        settings: &Settings,
        lineage: &Lineage,
        parent: Option<&Self>,
    ) -> Self {
        let mut inherited_dumps = parent.map(|parent| parent.inherited_dumps.clone()).unwrap_or_default();
        if let Some(path) = parent.and_then(|parent| parent.path.try_lock().ok()?.clone()) {
            inherited_dumps.push(InheritedDump { path, last_index: lineage.last_index.load(Relaxed) });
        }
        let state = State {
            output: Output::new(
                settings.compact,
                lineage.is_confined.load(Relaxed),
                lineage.footprint.clone(),
            ),
            buffers: Buffers::default(),
            stock_perf: settings.stock_perf,
            switches_marked: (0, !settings.enabled),
            waking: Waking::default(),
        };
        Self {
            process,
            pid: process::id(),
            path: Mutex::default(),
            inherited_dumps,
            state: Mutex::new(state),
        }
    }

    pub(crate) fn path(&self) -> Option<PathBuf> {
        self.path.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// It is safe in a signal handler. In a forked child that has not logged yet, this is still the parent's session.
    pub(crate) fn resolve(
        &self,
        lineage: &Lineage,
        addresses: &[usize],
        visit: &mut dyn FnMut(&ResolvedFrame<'_>),
    ) -> Result<(), Error> {
        /// The lock is held only while a path is copied or a file is opened, but perhaps by this very thread.
        const TRIES: u32 = 10_000;
        let mut views = DumpViews::default();
        for dump in &self.inherited_dumps {
            views.open(&dump.path, Some(dump.last_index));
        }
        let is_inherited = self.process != jitperf_guest::process();
        for _ in 0..TRIES {
            let Ok(path) = self.path.try_lock() else {
                thread::yield_now();
                continue;
            };
            if let Some(path) = &*path {
                views.open(path, is_inherited.then(|| lineage.last_index.load(Relaxed)));
            }
            break;
        }
        views.resolve(addresses, visit)
    }

    /// A panic in a caller's line table poisons the lock, but it comes before anything is written.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// At exit the lock's holder may be suspended for good, so this gives up before long.
    pub(crate) fn lock_at_exit(&self) -> Option<MutexGuard<'_, State>> {
        const TRIES: u32 = 100;
        (0..TRIES).find_map(|_| match self.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                thread::sleep(Duration::from_millis(1));
                None
            }
        })
    }
}

/// A session whose lock this thread holds.
pub(crate) struct Locked<'a> {
    pub(crate) session: &'a Session,
    pub(crate) state: &'a mut State,
    pub(crate) settings: &'a Settings,
    pub(crate) lineage: &'a Lineage,
    pub(crate) tid: u32,
}

/// The time is taken under the lock: samply loses names when times go backwards in a file.
#[inline]
fn call<'a>(session: &'a Session, settings: &'a Settings, tid: u32) -> Call<'a> {
    let time = if settings.arch_timestamp { sys::cpu_counter() } else { sys::monotonic_time() };
    Call { settings, stamp: Stamp { time, pid: session.pid, tid }, path: &session.path }
}

impl<'a> Locked<'a> {
    fn call(&self) -> Call<'a> {
        call(self.session, self.settings, self.tid)
    }

    pub(crate) fn open(&mut self) -> Result<(), Error> {
        self.state.output.open(&self.call())
    }

    pub(crate) fn open_file(&mut self, file: File) -> Result<(), Error> {
        self.state.output.open_file(file, &self.call())?;
        self.lineage.is_confined.store(true, Relaxed);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn load(&mut self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<u64, Error> {
        let loaded = self.write_load(function, fault);
        self.state.buffers.release_if_large();
        loaded
    }

    #[inline(always)]
    fn write_load(&mut self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<u64, Error> {
        let index = self.lineage.last_index.load(Relaxed) + 1;
        let id = function.id(index);
        let Buffers { checked_copy, tables, inlines, records } = &mut self.state.buffers;
        let code = match function.code {
            Code::Borrowed(code) => code,
            Code::Unchecked { address, size } => sys::read_into(checked_copy, address, size, self.tid)?,
        };
        let reserve = self.state.stock_perf.then_some(&self.lineage.reserve);
        let tables = match function.unwind {
            Unwind::None => None,
            _ => match tables.build(function, code, reserve) {
                Ok(tables) => Some(tables),
                Err(error @ Error::Exhausted(_)) => return Err(error),
                Err(error) => {
                    fault.get_or_insert(error);
                    None
                }
            },
        };

        // Only now: if the reserve has grown, perf must see that mapping before the shadow that lies in it.
        let call = call(self.session, self.settings, self.tid);
        let mut group = Group::new(records, call.stamp);
        if let Some(shadow) = tables.as_ref().and_then(|tables| tables.shadow) {
            group.shadow(id, shadow);
        }
        if function.lines.len() > 0 {
            group.lines(inlines, function, self.state.stock_perf, fault);
        } else if !function.inlines.is_empty() {
            fault.get_or_insert(Error::Invalid(
                "the function has inlines, but no lines to say where they are",
            ));
        }
        self.state.output.append(group.load(id, function.name, code, tables.as_ref())?, &call)?;
        self.lineage.last_index.store(index, Relaxed);
        self.lineage.footprint.add(id.address..id.address + id.size);
        Ok(index)
    }

    /// Stock perf passes over the mark of a move, so for it the function is logged again, under a new number. Gives the
    /// number that the function has from now on.
    pub(crate) fn moved(&mut self, id: FunctionId, new_address: u64) -> Result<u64, Error> {
        self.lineage.footprint.add(new_address..new_address + id.size);
        let earlier = if self.state.stock_perf { self.state.output.records_of(id.index) } else { None };
        let earlier = earlier.as_deref().and_then(Logged::parse);
        let earlier = earlier.filter(|earlier| earlier.load.code.len() as u64 == id.size);

        let call = self.call();
        let mut group = Group::new(&mut self.state.buffers.records, call.stamp);
        group.relocated(id, new_address);
        let Some(earlier) = earlier else {
            self.state.output.append(group.finish()?, &call)?;
            return Ok(id.index);
        };
        let index = self.lineage.last_index.load(Relaxed) + 1;
        let new_id = FunctionId { index, address: new_address, size: id.size };
        self.state.output.append(group.copy(&earlier, new_id, &self.lineage.reserve)?, &call)?;
        self.lineage.last_index.store(index, Relaxed);
        Ok(index)
    }

    pub(crate) fn freed(&mut self, id: FunctionId) -> Result<(), Error> {
        self.append(|group| group.freed(id))
    }

    pub(crate) fn unmapped(&mut self, range: Range<u64>) -> Result<(), Error> {
        self.append(|group| group.unmapped(range))
    }

    fn append(&mut self, end: impl FnOnce(Group<'_>) -> Result<Parts<'_>, Error>) -> Result<(), Error> {
        let call = self.call();
        self.state.output.append(end(Group::new(&mut self.state.buffers.records, call.stamp))?, &call)
    }

    pub(crate) fn mark(&mut self, change: Logging) -> Result<(), Error> {
        self.state.output.mark(change, &self.call())
    }

    #[inline]
    pub(crate) fn has_marked(&self, switches: u32) -> bool {
        self.state.switches_marked.0 == switches
    }

    /// Tells the dump, if there is one, that logging has been switched. It may have been so several times.
    #[cold]
    pub(crate) fn mark_switches(&mut self, switches: u32, is_off: bool) -> Result<(), Error> {
        let (_, was_off) = std::mem::replace(&mut self.state.switches_marked, (switches, is_off));
        let changes = [(!was_off).then_some(Logging::Paused), (!is_off).then_some(Logging::Resumed)];
        if !self.state.output.has_dump() {
            return Ok(());
        }
        changes.into_iter().flatten().try_for_each(|change| self.mark(change))
    }

    pub(crate) fn grant(&mut self, wishes: Wishes) {
        self.state.stock_perf = self.settings.stock_perf && wishes.stock_perf;
        self.state.output.compacts = self.settings.compact || wishes.compact;
        // The tables that are kept from the last function depend on the first of those.
        self.state.buffers = Buffers::default();
    }

    pub(crate) fn wake(&mut self) -> Result<(), Error> {
        self.state.output.wake(&self.call())
    }

    pub(crate) fn sleep(&mut self) -> Result<(), Error> {
        self.state.buffers = Buffers::default();
        self.state.output.sleep(&self.call())
    }
}

impl Buffers {
    /// One huge function should not cost the host memory for the rest of its life.
    #[inline]
    fn release_if_large(&mut self) {
        const LARGE: usize = 1 << 20;
        if self.checked_copy.capacity() + self.tables.capacity() + self.records.capacity() > LARGE
            || self.inlines.is_large()
        {
            *self = Self::default();
        }
    }
}
