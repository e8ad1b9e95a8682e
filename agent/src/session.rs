//! What an agent has in one process, and what it hands down through `fork`.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};
use std::time::Duration;
use std::{process, thread};

use jitperf_guest as guest;

use crate::buffer::Buffer;
use crate::debug_record::InlineEncoder;
use crate::dump::Dump;
use crate::function::Code;
use crate::group::{Group, Stamp};
use crate::stock_perf::Reserve;
use crate::sys::{self, Visit};
use crate::tables::TableBuffers;
use crate::{Error, Function, FunctionId, Settings, Unwind};

/// A child inherits its parent's functions, so it must not reuse their numbers or their shadow addresses.
///
/// Only the holder of the session's lock changes this. It is atomic so that a fork at any moment copies
/// sound values.
#[derive(Default)]
pub(crate) struct Lineage {
    last_index: AtomicU64,
    reserve: Reserve,
}

impl Lineage {
    pub(crate) fn has_issued(&self, index: u64) -> bool {
        index <= self.last_index.load(Relaxed)
    }
}

pub(crate) struct Session {
    pub(crate) process: guest::Process,
    pid: u32,
    path: OnceLock<PathBuf>,
    // Not parking_lot's, whose global table of waiters can be left locked in a forked child.
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    dump: Option<Dump>,
    buffers: Buffers,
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
    pub(crate) fn new(process: guest::Process) -> Self {
        Self { process, pid: process::id(), path: OnceLock::new(), state: Mutex::default() }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.get().map(PathBuf::as_path)
    }

    /// A panic in a caller's line table poisons the lock, but it comes before anything is written.
    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn enter<'a>(
        &'a self,
        state: &'a mut State,
        settings: &'a Settings,
        lineage: &'a Lineage,
        tid: u32,
    ) -> Locked<'a> {
        Locked { session: self, state, settings, lineage, tid }
    }

    /// The time is taken under the lock: samply loses names when times go backwards in a file.
    #[inline]
    fn stamp(&self, settings: &Settings, tid: u32) -> Stamp {
        let time = if settings.arch_timestamp { sys::cpu_counter() } else { sys::monotonic_time() };
        Stamp { time, pid: self.pid, tid }
    }

    #[inline]
    fn dump<'a>(
        &self,
        dump: &'a mut Option<Dump>,
        settings: &Settings,
        stamp: Stamp,
    ) -> Result<&'a mut Dump, Error> {
        match dump {
            Some(dump) => Ok(dump),
            None => {
                let dump = dump.insert(Dump::create(settings, stamp)?);
                self.path.get_or_init(|| dump.path().to_owned());
                Ok(dump)
            }
        }
    }

    /// Cuts the zeros off the dump's end.
    ///
    /// At exit the lock's holder may be suspended for good, so this gives up before long. Zeros do no harm.
    pub(crate) fn trim(&self) {
        const TRIES: u32 = 100;
        let Ok(_visit) = Visit::begin() else { return };
        let _no_cancel = guest::NoCancel::new();
        for _ in 0..TRIES {
            let mut state = match self.state.try_lock() {
                Ok(state) => state,
                Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                Err(TryLockError::WouldBlock) => {
                    thread::sleep(Duration::from_millis(1));
                    continue;
                }
            };
            return state.dump.as_mut().map_or((), Dump::trim);
        }
    }
}

/// A session whose lock this thread holds.
pub(crate) struct Locked<'a> {
    session: &'a Session,
    state: &'a mut State,
    settings: &'a Settings,
    lineage: &'a Lineage,
    tid: u32,
}

impl Locked<'_> {
    pub(crate) fn open(&mut self) -> Result<(), Error> {
        let stamp = self.session.stamp(self.settings, self.tid);
        self.session.dump(&mut self.state.dump, self.settings, stamp).map(drop)
    }

    #[inline]
    pub(crate) fn load(
        &mut self,
        function: &Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        let loaded = self.write_load(function, fault);
        self.state.buffers.release_if_large();
        loaded
    }

    #[inline]
    fn write_load(
        &mut self,
        function: &Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        let index = self.lineage.last_index.load(Relaxed) + 1;
        let id = FunctionId { index, address: function.address, size: function.size() as u64 };
        let Buffers { checked_copy, tables, inlines, records } = &mut self.state.buffers;
        let code = match function.code {
            Code::Borrowed(code) => code,
            Code::Unchecked { address, size } => sys::read_into(checked_copy, address, size, self.tid)?,
        };
        let reserve = self.settings.stock_perf.then_some(&self.lineage.reserve);
        let tables = match function.unwind {
            Unwind::None => None,
            _ => match tables.build(function, code, reserve) {
                Ok(tables) => Some(tables),
                Err(error @ Error::Exhausted(_)) => return Err(error),
                Err(error) => {
                    *fault = Some(error);
                    None
                }
            },
        };

        // Only now: if the reserve has grown, perf must see that mapping before the shadow that lies in it.
        let stamp = self.session.stamp(self.settings, self.tid);
        let mut group = Group::new(records, stamp);
        if function.lines.len() > 0 {
            group.lines(inlines, function, self.settings.stock_perf, fault);
        } else if !function.inlines.is_empty() {
            fault.get_or_insert(Error::Invalid(
                "the function has inlines, but no lines to say where they are",
            ));
        }
        let parts = group.load(id, function.name, code, tables.as_ref())?;
        self.session.dump(&mut self.state.dump, self.settings, stamp)?.append(parts)?;
        self.lineage.last_index.store(index, Relaxed);
        Ok(id)
    }

    pub(crate) fn moved(&mut self, id: FunctionId, new_address: u64) -> Result<(), Error> {
        let stamp = self.session.stamp(self.settings, self.tid);
        let parts = Group::new(&mut self.state.buffers.records, stamp).moved(id, new_address)?;
        self.session.dump(&mut self.state.dump, self.settings, stamp)?.append(parts)
    }
}

impl Buffers {
    /// One huge function should not cost the host memory for the rest of its life.
    #[inline]
    fn release_if_large(&mut self) {
        const LARGE: usize = 1 << 20;
        let sizes = [
            self.checked_copy.capacity(),
            self.tables.capacity(),
            self.inlines.size(),
            self.records.capacity(),
        ];
        if sizes.iter().sum::<usize>() > LARGE {
            *self = Self::default();
        }
    }
}
