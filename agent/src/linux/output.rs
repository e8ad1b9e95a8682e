//! Keeps a dump for a process's records to go to: makes it, replaces it by a compacted one, and ends it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use jitdump_format::{Endian, Logging, Writer};
use jitperf_guest::{NoCancel, is_vfork_child};

use super::dump::{self, Dump, Parts};
use super::footprint::Footprint;
use super::group::Stamp;
use super::sys;
use crate::{Error, Settings};

/// A smaller dump is compacted only at its cap.
const WORTH_COMPACTING: u64 = 4 << 20;
/// So is a younger one, in nanoseconds. A profiler needs a moment to hear of a dump and open it.
const SHORTEST_LIFE: u64 = 2_000_000_000;

/// What the output needs to know for one call.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) stamp: Stamp,
    /// Where the dump's path is kept, for those who do not hold the session's lock.
    pub(crate) path: &'a Mutex<Option<PathBuf>>,
}

#[derive(Default)]
pub(crate) struct Output {
    dump: Option<Dump>,
    /// Whether the process may open no file, as its parent has handed one over.
    needs_a_file: bool,
    /// Whether the next dump starts by saying that the agent has been woken.
    is_just_woken: bool,
    pub(crate) compacts: bool,
    /// The length and the time from which compaction is tried.
    review_at: (u64, u64),
    /// Where the process has code from its ancestors.
    inherited: Footprint,
    /// Dumps that have been replaced, but that forked children still need.
    retired: Vec<PathBuf>,
}

impl Output {
    pub(crate) fn new(compacts: bool, needs_a_file: bool, inherited: Footprint) -> Self {
        Self { compacts, needs_a_file, inherited, ..Self::default() }
    }

    pub(crate) fn has_dump(&self) -> bool {
        self.dump.is_some()
    }

    /// Whether the dump has been removed, as by a profiler that has finished with it.
    pub(crate) fn is_gone(&self) -> bool {
        self.dump.as_ref().and_then(Dump::path).is_some_and(|path| !path.exists())
    }

    /// The records of the function with this number, if the current dump has them.
    pub(crate) fn records_of(&mut self, index: u64) -> Option<Vec<u8>> {
        let _no_cancel = NoCancel::new();
        self.dump.as_mut()?.records_of(index)
    }

    #[inline(always)]
    pub(crate) fn append(&mut self, parts: Parts<'_>, call: &Call<'_>) -> Result<(), Error> {
        if self.dump.as_mut().is_some_and(|dump| dump.store(parts)) {
            Ok(())
        } else {
            self.append_slowly(parts, call)
        }
    }

    #[cold]
    fn append_slowly(&mut self, parts: Parts<'_>, call: &Call<'_>) -> Result<(), Error> {
        let _no_cancel = NoCancel::new();
        self.open(call)?;
        self.compact_if_due(dump::size_of_group(parts), call);
        let Some(dump) = &mut self.dump else { return Ok(()) };
        dump.append(parts).inspect_err(|error| {
            let reason =
                if matches!(error, Error::SizeCap(_)) { Logging::SizeCap } else { Logging::WriteFailed };
            dump.end_with(reason, call.stamp.time);
        })
    }

    pub(crate) fn open(&mut self, call: &Call<'_>) -> Result<(), Error> {
        if self.dump.is_some() {
            return Ok(());
        } else if self.needs_a_file {
            return Err(Error::Invalid("this process's parent has handed over a file, so it must do so too"));
        }
        self.begin(call, || Dump::create(call.settings, call.stamp))
    }

    pub(crate) fn open_file(&mut self, file: File, call: &Call<'_>) -> Result<(), Error> {
        if self.dump.is_some() {
            return Err(Error::Invalid("the process has a dump already"));
        }
        self.begin(call, || Dump::adopt(file, call.settings, call.stamp))
    }

    fn begin(&mut self, call: &Call<'_>, make: impl FnOnce() -> Result<Dump, Error>) -> Result<(), Error> {
        if is_vfork_child() {
            return Err(Error::Reentered);
        }
        let _no_cancel = NoCancel::new();
        self.replace(Some(make()?), call);
        if self.is_just_woken { self.wake(call) } else { Ok(()) }
    }

    fn replace(&mut self, dump: Option<Dump>, call: &Call<'_>) -> Option<Dump> {
        *call.path.lock().unwrap_or_else(PoisonError::into_inner) =
            dump.as_ref().and_then(Dump::path).map(PathBuf::from);
        let length = dump.as_ref().map_or(0, Dump::length);
        self.review_at = (WORTH_COMPACTING.max(2 * length), sys::monotonic_time() + SHORTEST_LIFE);
        std::mem::replace(&mut self.dump, dump)
    }

    /// Each try reads the whole dump. So one at the cap must free a quarter of it, and any other waits until the
    /// dump has doubled.
    fn compact_if_due(&mut self, group_size: u64, call: &Call<'_>) {
        let Some(dump) = &mut self.dump else { return };
        let (length, limit) = (dump.length(), dump.limit());
        let room = if length + group_size > limit {
            (limit / 4 * 3).saturating_sub(group_size)
        } else if self.compacts && length >= self.review_at.0 && sys::monotonic_time() >= self.review_at.1 {
            self.review_at.0 = 2 * length;
            length / 2
        } else {
            return;
        };
        let Some(new) = dump.compacted(room, &self.inherited, call.settings, call.stamp) else { return };
        dump.end_with(Logging::Continued, call.stamp.time);
        let old = self.replace(Some(new), call).and_then(Dump::close);
        self.retired.extend(old);
        self.remove_retired();
    }

    fn remove_retired(&mut self) {
        self.retired.retain(|path| !dump::remove_if_unused(path));
    }

    /// Marks the change, in a dump that is made if need be.
    pub(crate) fn mark(&mut self, change: Logging, call: &Call<'_>) -> Result<(), Error> {
        /// A host may switch logging in a signal handler, where nothing may be allocated.
        struct OnStack([u8; Logging::SIZE], usize);

        impl jitdump_format::Sink for OnStack {
            fn put(&mut self, bytes: &[u8]) {
                self.0[self.1..][..bytes.len()].copy_from_slice(bytes);
                self.1 += bytes.len();
            }
        }
        let mut mark = Writer::new(OnStack([0; Logging::SIZE], 0), Endian::NATIVE);
        mark.logging(call.stamp.time, change);
        self.append([&mark.into_inner().0, &[]], call)
    }

    pub(crate) fn wake(&mut self, call: &Call<'_>) -> Result<(), Error> {
        self.is_just_woken = self.dump.is_none();
        if self.is_just_woken { Ok(()) } else { self.mark(Logging::Woken, call) }
    }

    /// Each waking gets a dump of its own, which the profiler may remove. A file that was handed over is kept.
    pub(crate) fn sleep(&mut self, call: &Call<'_>) -> Result<(), Error> {
        (self.is_just_woken, self.inherited) = (false, Footprint::default());
        match &mut self.dump {
            None => {}
            Some(dump) if dump.path().is_none() => self.mark(Logging::Slept, call)?,
            Some(dump) => {
                dump.end_with(Logging::Slept, call.stamp.time);
                self.replace(None, call).and_then(Dump::close);
                self.remove_retired();
            }
        }
        Ok(())
    }

    /// Tidies up at exit. More records may still come.
    pub(crate) fn finish(&mut self) {
        self.dump.iter_mut().for_each(Dump::trim);
        self.remove_retired();
    }
}
