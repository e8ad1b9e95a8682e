//! Knows whether logging is on, and takes each call to the process's session.

mod dormancy;

use std::fs::File;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::Relaxed};

use dormancy::Dormancy;
use jitdump_format::{Logging, doorbell};
use jitperf_guest::{self as guest, Shared, Slot};

use super::registry::Registry;
use super::resolve::NO_DUMP;
use super::session::{Lineage, Locked, Session};
use super::sys::Visit;
use super::trampolines::Pool;
use crate::function::check_range;
use crate::{Error, Function, FunctionId, ResolvedFrame, Settings, Trampoline};

/// `jitperf.h` reads the state, and knows this value.
const ON: u8 = 0;
const OFF: u8 = 1;
const FAILED: u8 = 2;
/// On while a profiler wants it.
const DORMANT: u8 = 3;
/// Off for good, and no error for the host.
const RETIRED: u8 = 4;

pub(crate) struct Logger {
    state: AtomicU8,
    failure: OnceLock<Error>,
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
    dormancy: Option<Dormancy>,
    /// How often the host has switched logging.
    switches: AtomicU32,
    /// How often logging has begun after a gap, and how often it had when the VM last replayed its code.
    stretch: AtomicU32,
    replayed: AtomicU32,
    /// Whether the host has made the dump in one of the ways that are meant for a sandbox.
    expects_sandbox: AtomicBool,
    lineage: Lineage,
    session: Slot<Session>,
    trampolines: Shared<Pool>,
}

impl Logger {
    pub(crate) fn new(settings: Settings) -> Self {
        let dormancy = settings.can_be_woken().then(Dormancy::new).transpose();
        // Nobody has asked for a profile, so this failure gets no warning.
        let failure = dormancy
            .as_ref()
            .err()
            .map(|cause| Error::io("make the memfd", Path::new(doorbell::NAME), cause));
        let state = match &failure {
            Some(_) => FAILED,
            None if settings.enabled => when_on(&settings),
            None => OFF,
        };
        Self {
            state: AtomicU8::new(state),
            failure: failure.map(OnceLock::from).unwrap_or_default(),
            registry: Registry::new(&settings),
            settings,
            dormancy: dormancy.unwrap_or(None),
            switches: AtomicU32::new(0),
            stretch: AtomicU32::new(0),
            replayed: AtomicU32::new(0),
            expects_sandbox: AtomicBool::new(false),
            lineage: Lineage::default(),
            session: Slot::new(),
            trampolines: Shared::new(),
        }
    }

    #[inline]
    pub(crate) fn is_logging(&self) -> Result<bool, Error> {
        match self.state.load(Relaxed) {
            ON => Ok(true),
            DORMANT => Ok(self
                .dormancy
                .as_ref()
                .is_some_and(|dormancy| dormancy.is_ringing() && dormancy.is_wanted(self))),
            FAILED => Err(Error::Stopped),
            _ => Ok(false),
        }
    }

    #[inline]
    pub(crate) fn log(
        &self,
        function: &Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        function.check()?;
        let index = self.load(function, fault)?;
        Ok(if index == 0 { FunctionId::default() } else { function.id(index) })
    }

    /// Gives only the function's number: a whole id is slow to hand up through memory.
    #[inline(never)]
    fn load(&self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<u64, Error> {
        self.while_awake(|session| session.load(function, fault))
    }

    /// Gives the number that the function has from now on.
    pub(crate) fn moved(&self, id: FunctionId, new_address: u64) -> Result<u64, Error> {
        check_range(new_address, self.size_of(id)?)?;
        if new_address == id.address || !self.is_logging()? {
            return Ok(id.index);
        }
        let index = self.while_awake(|session| session.moved(id, new_address).map(Some))?;
        Ok(index.unwrap_or(id.index))
    }

    pub(crate) fn freed(&self, id: FunctionId) -> Result<(), Error> {
        self.size_of(id)?;
        if self.is_logging()? { self.while_awake(|session| session.freed(id)) } else { Ok(()) }
    }

    fn size_of(&self, id: FunctionId) -> Result<u32, Error> {
        let size =
            u32::try_from(id.size).ok().filter(|&size| size != 0 && check_range(id.address, size).is_ok());
        size.filter(|_| self.lineage.has_issued(id.index))
            .ok_or(Error::Invalid("the id is not one of this agent's"))
    }

    pub(crate) fn has_logged_near(&self, range: Range<u64>) -> bool {
        self.lineage.footprint.overlaps(&range)
    }

    pub(crate) fn unmapped(&self, range: Range<u64>) -> Result<(), Error> {
        if !self.is_logging()? {
            return Ok(());
        }
        self.while_awake(|session| session.unmapped(range))
    }

    pub(crate) fn trampoline(&self, name: &[u8], file: &[u8], line: u32) -> Result<Trampoline, Error> {
        self.while_awake(|session| {
            // A trampoline whose file has no usable name still has its own.
            let log = |function: &Function<'_>| {
                function.check().and_then(|()| session.load(function, &mut None).map(drop))
            };
            self.trampolines.with(|pool| pool.lease((name, file, line), self.stretch.load(Relaxed), log))
        })
    }

    pub(crate) fn release(&self, trampoline: usize) {
        if trampoline != Trampoline::default().address() {
            let _unless_reentered =
                Visit::begin().map(|_visit| self.trampolines.with(|pool| pool.release(trampoline)));
        }
    }

    pub(crate) fn open(&self) -> Result<(), Error> {
        self.while_awake(|session| session.open())
    }

    pub(crate) fn open_file(&self, file: File) -> Result<(), Error> {
        self.expect_sandbox();
        self.locked(|session| session.open_file(file)).or_else(|error| self.unless_retired(error))
    }

    pub(crate) fn expect_sandbox(&self) {
        self.expects_sandbox.store(true, Relaxed);
    }

    /// Closes the dump and makes no system call ever again, unless the host expects the sandbox.
    pub(crate) fn retire(&self) -> bool {
        if self.expects_sandbox.load(Relaxed) {
            return false;
        }
        if self.own_session().is_some() {
            let _stopped_or_reentered = self.locked(|session| {
                self.state.store(RETIRED, Relaxed);
                session.sleep()
            });
        }
        self.state.store(RETIRED, Relaxed);
        true
    }

    pub(crate) fn path(&self) -> Option<PathBuf> {
        self.own_session()?.path()
    }

    pub(crate) fn resolve(
        &self,
        addresses: &[usize],
        visit: &mut dyn FnMut(&ResolvedFrame<'_>),
    ) -> Result<(), Error> {
        let _errno = guest::SavedErrno::new();
        // A sandbox may kill the process for opening a file.
        if self.state.load(Relaxed) == RETIRED {
            return Err(NO_DUMP);
        }
        self.session.get().ok_or(NO_DUMP)?.resolve(&self.lineage, addresses, visit)
    }

    /// Whether this caller is the one to replay the VM's code.
    #[inline]
    pub(crate) fn takes_replay(&self) -> bool {
        let stretch = self.stretch.load(Relaxed);
        self.replayed.load(Relaxed) != stretch && self.begin_replay()
    }

    #[cold]
    fn begin_replay(&self) -> bool {
        let begun = self.while_awake(|session| {
            let stretch = self.stretch.load(Relaxed);
            if self.replayed.swap(stretch, Relaxed) == stretch {
                return Ok(false);
            }
            session.mark(Logging::Replaying).map(|()| true)
        });
        begun.unwrap_or(false)
    }

    pub(crate) fn state_address(&self) -> *const u8 {
        self.dormancy.as_ref().map_or(self.state.as_ptr(), Dormancy::bell_address)
    }

    pub(crate) fn set_enabled(&self, enabled: bool) {
        let on = when_on(&self.settings);
        let (from, to) = if enabled { (OFF, on) } else { (on, OFF) };
        if self.state.compare_exchange(from, to, Relaxed, Relaxed).is_err() {
            return;
        }
        self.switches.fetch_add(1, Relaxed);
        self.stretch.fetch_add(enabled.into(), Relaxed);
        if self.own_session().is_some() {
            // If this has interrupted a call, the next one writes the marks.
            let _stopped_or_reentered = self.locked(|_| Ok(()));
        }
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Tidies up when the process exits. Other threads may go on logging.
    pub(crate) fn finish(&self) {
        if self.state.load(Relaxed) == RETIRED {
            return;
        }
        let Some(session) = self.own_session() else { return };
        let Ok(_visit) = Visit::begin() else { return };
        let _no_cancel = guest::NoCancel::new();
        if let Some(mut state) = session.lock_at_exit() {
            state.output.finish();
            self.dormancy.iter().for_each(|dormancy| dormancy.leave(&mut state.waking));
        }
    }

    /// Another thread may have put the agent to sleep since the caller has looked.
    #[inline]
    fn while_awake<T: Default>(
        &self,
        work: impl FnOnce(&mut Locked<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.locked(|session| match &self.dormancy {
            Some(dormancy) if !dormancy.is_still_awake(&mut session.state.waking) => Ok(T::default()),
            _ => work(session),
        })
        .or_else(|error| self.unless_retired(error))
    }

    #[cold]
    fn unless_retired<T: Default>(&self, error: Error) -> Result<T, Error> {
        if self.state.load(Relaxed) == RETIRED { Ok(T::default()) } else { Err(error) }
    }

    #[inline]
    fn locked<T>(&self, work: impl FnOnce(&mut Locked<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let visit = Visit::begin()?;
        let session = match self.session.get() {
            Some(session) if session.process == visit.process => session,
            inherited => self.new_session(inherited, &visit),
        };
        let state = &mut *session.lock();
        let mut locked =
            Locked { session, state, settings: &self.settings, lineage: &self.lineage, tid: visit.thread };
        let (switches, now) = (self.switches.load(Relaxed), self.state.load(Relaxed));
        if matches!(now, FAILED | RETIRED) {
            return Err(Error::Stopped);
        }
        // Still under the lock, so that only one caller meets the failure.
        if !locked.has_marked(switches) {
            locked.mark_switches(switches, now == OFF).inspect_err(|error| self.stop_at(error))?;
        }
        work(&mut locked).inspect_err(|error| self.stop_at(error))
    }

    /// An inherited session is the parent's, and may be locked by a thread that the child does not have. So
    /// it is left as it is.
    #[cold]
    fn new_session<'a>(&'a self, inherited: Option<&'a Session>, visit: &Visit) -> &'a Session {
        let session = Session::new(visit.process, &self.settings, &self.lineage, inherited);
        self.session.replace(inherited, session).unwrap_or_else(|earlier| earlier)
    }

    fn own_session(&self) -> Option<&Session> {
        self.session.get().filter(|session| session.process == guest::process())
    }

    #[cold]
    fn stop_at(&self, error: &Error) {
        if error.stops_logging() && self.settings.optional {
            self.state.store(RETIRED, Relaxed);
        } else if error.stops_logging() && self.state.swap(FAILED, Relaxed) != FAILED {
            self.failure.get_or_init(|| error.clone());
            if !self.settings.quiet {
                warn_of(error);
            }
        }
    }
}

fn when_on(settings: &Settings) -> u8 {
    if settings.dormant { DORMANT } else { ON }
}

pub(crate) fn warn_of(failure: &Error) {
    guest::warn(&format!("jitperf: logging has stopped: {failure}\n"));
}

impl Drop for Logger {
    fn drop(&mut self) {
        let _errno = guest::SavedErrno::new();
        let _no_cancel = guest::NoCancel::new();
        self.finish();
        if self.own_session().is_none() {
            mem::forget(mem::replace(&mut self.session, Slot::new()));
        }
        (self.session, self.dormancy) = (Slot::new(), None);
    }
}
