use std::path::{self, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{fmt, mem};

use jitperf_guest::{self as guest, Slot};

use crate::function::check_range;
use crate::session::{Lineage, Locked, Session};
use crate::sys::{self, Visit};
use crate::{Error, Function, FunctionId, Settings};

const ON: u8 = 0;
const OFF: u8 = 1;
const FAILED: u8 = 2;

static GLOBAL: Slot<Agent> = Slot::new();

/// Writes a dump. Threads share one freely, and a forked child gets a dump of its own when it first logs.
///
/// No call changes `errno` or is a cancellation point. There is no file and no thread until code is logged.
pub struct Agent {
    state: AtomicU8,
    failure: OnceLock<Error>,
    settings: Settings,
    lineage: Lineage,
    session: Slot<Session>,
}

impl Agent {
    /// The process's agent, with the settings of the environment unless [`Agent::configure`] came first.
    ///
    /// Fails only if an environment variable makes no sense.
    #[inline]
    pub fn global() -> Result<&'static Self, Error> {
        GLOBAL.get().map_or_else(Self::global_from_env, Ok)
    }

    #[cold]
    fn global_from_env() -> Result<&'static Self, Error> {
        static REFUSED: Slot<Error> = Slot::new();
        if let Some(error) = REFUSED.get() {
            return Err(error.clone());
        }
        let _errno = guest::SavedErrno::new();
        let settings = Settings::from_env().inspect_err(|error| {
            if REFUSED.replace(None, error.clone()).is_ok() && !Settings::quiet_in_env() {
                warn(error);
            }
        })?;
        Ok(GLOBAL.replace(None, Self::new(settings)).unwrap_or_else(|earlier| earlier))
    }

    /// Makes the process's agent with these settings, unless it exists already.
    pub fn configure(settings: Settings) -> Result<&'static Self, Error> {
        let _errno = guest::SavedErrno::new();
        GLOBAL.replace(None, Self::new(settings)).map_err(|_| Error::AlreadyConfigured)
    }

    /// An agent apart from the global one, with its own dump. Dropping it trims the dump's tail of zeros.
    pub fn new(mut settings: Settings) -> Self {
        let _errno = guest::SavedErrno::new();
        // The host may change its working directory before it logs.
        settings.directory = settings.directory.map(|given| path::absolute(&given).unwrap_or(given));
        Self {
            state: AtomicU8::new(if settings.enabled { ON } else { OFF }),
            failure: OnceLock::new(),
            settings,
            lineage: Lineage::default(),
            session: Slot::new(),
        }
    }

    /// Logs a function. Call it when the code is final, and before the code runs.
    ///
    /// While logging is switched off, this does nothing and succeeds. After a failure it gives
    /// [`Error::Stopped`].
    ///
    /// A fault in the lines, the inlines or the unwind info is an error too, but the function is logged all the
    /// same, with whatever is sound.
    #[inline]
    pub fn log(&self, function: Function<'_>) -> Result<FunctionId, Error> {
        self.log_with_report(function).and_then(|(id, fault)| fault.map_or(Ok(id), Err))
    }

    /// As [`Agent::log`], but a function that has been logged in spite of a fault gives both its id and the fault.
    #[inline]
    pub fn log_with_report(&self, function: Function<'_>) -> Result<(FunctionId, Option<Error>), Error> {
        let mut fault = None;
        match self.state.load(Relaxed) {
            // The copy keeps the compiler from building the function in memory before it has looked.
            ON => Ok((self.log_now(&Function { ..function }, &mut fault)?, fault)),
            OFF => Ok((FunctionId::default(), None)),
            _ => Err(Error::Stopped),
        }
    }

    fn log_now(&self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<FunctionId, Error> {
        function.check()?;
        self.locked(|mut session| session.load(function, fault))
    }

    /// Logs that a function's code now runs at `new_address`. Returns the id to use for its next move.
    pub fn moved(&self, id: FunctionId, new_address: u64) -> Result<FunctionId, Error> {
        if id.index == 0 {
            return Ok(id);
        }
        let size = u32::try_from(id.size).ok().filter(|&size| size != 0 && self.lineage.has_issued(id.index));
        check_range(new_address, size.ok_or(Error::Invalid("the id is not one of this agent's"))?)?;
        if self.state.load(Relaxed) != OFF && new_address != id.address {
            self.locked(|mut session| session.moved(id, new_address))?;
        }
        Ok(FunctionId { address: new_address, ..id })
    }

    /// Makes the dump now, so that a failure shows at start-up. Does nothing while logging is switched off.
    pub fn open(&self) -> Result<(), Error> {
        if self.state.load(Relaxed) == OFF { Ok(()) } else { self.locked(|mut session| session.open()) }
    }

    /// Where this process's dump is, once there is one.
    pub fn path(&self) -> Option<PathBuf> {
        let _errno = guest::SavedErrno::new();
        self.own_session()?.path().map(PathBuf::from)
    }

    /// Whether functions are being logged. Ask before doing work that only logging needs.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.state.load(Relaxed) == ON
    }

    /// A byte that is 0 while [`Agent::is_enabled`] is true, for `jitperf.h` to read without a call.
    #[doc(hidden)]
    pub fn state_address(&self) -> *const u8 {
        self.state.as_ptr()
    }

    /// Switches logging on or off. After a failure it stays off.
    pub fn set_enabled(&self, enabled: bool) {
        let (from, to) = if enabled { (OFF, ON) } else { (ON, OFF) };
        let _unchanged = self.state.compare_exchange(from, to, Relaxed, Relaxed);
    }

    /// The failure that stopped logging, if there was one.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// The settings that the agent was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    #[inline]
    fn locked<T>(&self, work: impl FnOnce(Locked<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let visit = Visit::begin()?;
        let session = match self.session.get() {
            Some(session) if session.process == visit.process => session,
            inherited => self.new_session(inherited, &visit),
        };
        let mut state = session.lock();
        if self.state.load(Relaxed) == FAILED {
            return Err(Error::Stopped);
        }
        let result = work(session.enter(&mut state, &self.settings, &self.lineage, visit.thread));
        // Still under the lock, so that only one caller meets the failure.
        result.inspect_err(|error| {
            if error.stops_logging() {
                self.stop(error);
            }
        })
    }

    /// An inherited session is the parent's, and may be locked by a thread that the child does not have. So
    /// it is left as it is.
    #[cold]
    fn new_session<'a>(&'a self, inherited: Option<&'a Session>, visit: &Visit) -> &'a Session {
        sys::at_exit(|| GLOBAL.get().and_then(Self::own_session).map_or((), Session::trim));
        self.session.replace(inherited, Session::new(visit.process)).unwrap_or_else(|earlier| earlier)
    }

    fn own_session(&self) -> Option<&Session> {
        self.session.get().filter(|session| session.process == guest::process())
    }

    #[cold]
    fn stop(&self, error: &Error) {
        if self.state.swap(FAILED, Relaxed) != FAILED {
            self.failure.get_or_init(|| error.clone());
            if !self.settings.quiet {
                warn(error);
            }
        }
    }
}

fn warn(failure: &Error) {
    guest::warn(&format!("jitperf: logging has stopped: {failure}\n"));
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _errno = guest::SavedErrno::new();
        let _no_cancel = guest::NoCancel::new();
        match self.own_session() {
            Some(session) => session.trim(),
            None => mem::forget(mem::replace(&mut self.session, Slot::new())),
        }
        self.session = Slot::new();
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("enabled", &self.is_enabled())
            .field("path", &self.path())
            .field("failure", &self.failure())
            .finish_non_exhaustive()
    }
}
