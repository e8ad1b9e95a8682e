use std::fmt;
use std::fs::File;
use std::path::{self, PathBuf};

use jitperf_guest::Slot;

use crate::platform::{self, Logger, keeping_errno};
use crate::{Declaration, Error, Function, FunctionId, ResolvedFrame, Settings, Trampoline, Unwind};

static GLOBAL: Slot<Agent> = Slot::new();

/// Writes a dump. Threads share one freely, and a forked child gets a dump of its own when it first logs.
///
/// No call changes `errno` or is a cancellation point. There is no file and no thread until code is logged.
pub struct Agent(Logger);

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
        keeping_errno(|| {
            if Settings::env_needs_agent() {
                return Ok(
                    Self::set_global(Settings::from_env_or_disabled()).unwrap_or_else(|earlier| earlier)
                );
            }
            let settings = Settings::from_env().inspect_err(|error| {
                if REFUSED.replace(None, error.clone()).is_ok() && !Settings::quiet_in_env() {
                    platform::warn_of(error);
                }
            })?;
            Ok(Self::set_global(settings).unwrap_or_else(|earlier| earlier))
        })
    }

    /// Makes the process's agent with these settings, unless it exists already.
    pub fn configure(settings: Settings) -> Result<&'static Self, Error> {
        keeping_errno(|| Self::set_global(settings)).map_err(|_| Error::AlreadyConfigured)
    }

    fn set_global(settings: Settings) -> Result<&'static Self, &'static Self> {
        platform::at_exit(|| GLOBAL.get().map_or((), |agent| agent.0.finish()));
        GLOBAL.replace(None, Self::new(settings))
    }

    /// An agent apart from the global one, with its own dump. Dropping it trims the dump's tail of zeros.
    pub fn new(mut settings: Settings) -> Self {
        keeping_errno(|| {
            // The host may change its working directory before it logs.
            settings.directory =
                settings.directory.take().map(|given| path::absolute(&given).unwrap_or(given));
            settings.heed_profiler();
            Self(Logger::new(settings))
        })
    }

    /// Logs a function. Call it when the code is final, and before the code runs.
    ///
    /// While logging is switched off or dormant, this writes nothing and succeeds. After a failure it gives
    /// [`Error::Stopped`]. [`Settings::unwinder`] and [`Settings::debugger`] are served in each of these cases.
    ///
    /// A fault in the lines, the inlines or the unwind info is an error too, but the function is logged all the
    /// same, with whatever is sound.
    #[inline(always)]
    pub fn log(&self, function: Function<'_>) -> Result<FunctionId, Error> {
        self.log_with_report(function).and_then(|(id, fault)| fault.map_or(Ok(id), Err))
    }

    /// As [`Agent::log`], but a function that has been logged in spite of a fault gives both its id and the fault.
    #[inline(always)]
    pub fn log_with_report(&self, function: Function<'_>) -> Result<(FunctionId, Option<Error>), Error> {
        if !self.0.registry.is_on() && !self.0.is_logging()? {
            return Ok((FunctionId::default(), None));
        }
        let mut fault = None;
        // The copy keeps the compiler from building the function in memory before it has looked.
        Ok((self.log_in_place(&Function { ..function }, &mut fault)?, fault))
    }

    /// As [`Agent::log_with_report`], for the code of a JIT that has not asked for that. Such a JIT looks after the
    /// unwinder and debuggers by itself, so only the dump hears of the function.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn log_for_profiler(&self, function: Function<'_>) -> Result<(FunctionId, Option<Error>), Error> {
        if !self.0.is_logging()? {
            return Ok((FunctionId::default(), None));
        }
        let mut fault = None;
        Ok((self.0.log(&function, &mut fault)?, fault))
    }

    /// As [`Agent::log_with_report`] while [`Agent::is_enabled`], with nothing copied. An earlier `fault` is kept.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn log_in_place(
        &self,
        function: &Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        if function.is_bytecode {
            self.log_bytecode(function, fault)
        } else if self.0.registry.is_on() {
            self.register_and_log(function, fault)
        } else {
            self.0.log(function, fault)
        }
    }

    /// No unwinder or debugger has a use for bytecode, so only the dump hears of it.
    #[inline(never)]
    fn log_bytecode(&self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<FunctionId, Error> {
        if !self.0.is_logging()? {
            return Ok(FunctionId::default());
        }
        let name = keeping_errno(|| platform::name_of_bytecode(function.name));
        self.0.log(&Function { name: &name, unwind: Unwind::None, ..*function }, fault)
    }

    /// Tells profilers where the interpreter's frames are. Call it once, at start-up, and then [`Agent::set_root`] in
    /// each thread that interprets. Log each function's [bytecode](Function::bytecode).
    ///
    /// It holds even while logging is off or dormant. A process can have only one declaration.
    pub fn declare_frames(&self, declaration: &Declaration) -> Result<(), Error> {
        declaration.check().map_err(Error::Invalid)?;
        keeping_errno(|| platform::declare(declaration))
    }

    /// Gives the structure from which the routes of the [declaration](Agent::declare_frames) start in this thread.
    ///
    /// Pass null before that structure is freed, unless the thread ends first. After a thread's first call, a call costs
    /// one store.
    #[inline]
    pub fn set_root<T>(&self, root: *const T) {
        platform::set_root(root.addr());
    }

    /// A registered function needs an id to be freed by, so the dump's failure is only a fault here.
    #[inline(never)]
    fn register_and_log(
        &self,
        function: &Function<'_>,
        fault: &mut Option<Error>,
    ) -> Result<FunctionId, Error> {
        self.0.registry.add(function, fault)?;
        let logged = match self.0.is_logging() {
            Ok(true) => self.0.log(function, fault).map(|id| id.index),
            Ok(false) => Ok(0),
            Err(error) => Err(error),
        };
        let index = logged.unwrap_or_else(|error| {
            *fault = Some(error);
            0
        });
        Ok(function.id(index))
    }

    /// Logs that a function's code now runs at `new_address`. Returns the id to use for its next move.
    pub fn moved(&self, id: FunctionId, new_address: u64) -> Result<FunctionId, Error> {
        if self.is_registered(id) {
            self.0.registry.relocate(id, new_address)?;
            // The id must follow the registration, even if the dump has failed. `failure` tells of that.
            let index = if id.index == 0 { 0 } else { self.0.moved(id, new_address).unwrap_or(id.index) };
            return Ok(FunctionId { index, address: new_address, ..id });
        }
        if id.index == 0 {
            return Ok(id);
        }
        let index = self.0.moved(id, new_address)?;
        Ok(FunctionId { index, address: new_address, ..id })
    }

    /// Logs that a function is gone. Call it when the code no longer runs, and before its memory is used again.
    #[inline]
    pub fn freed(&self, id: FunctionId) -> Result<(), Error> {
        if self.is_registered(id) {
            self.0.registry.remove(id)?;
        }
        if id.index == 0 { Ok(()) } else { self.0.freed(id) }
    }

    #[inline]
    fn is_registered(&self, id: FunctionId) -> bool {
        id.size != 0 && self.0.registry.is_on()
    }

    /// Gives `visit` the name and line of each address that lies in a logged function, in the order of the addresses.
    /// An address in inlined code has several frames, the innermost first. For a return address, pass one less.
    ///
    /// This is safe in a signal handler, even one that has interrupted the agent. It reads the whole dump, so pass all
    /// the addresses of a stack at once. It fails if there is no dump, as while the agent is dormant.
    pub fn resolve(
        &self,
        addresses: &[usize],
        mut visit: impl FnMut(&ResolvedFrame<'_>),
    ) -> Result<(), Error> {
        self.0.resolve(addresses, &mut visit)
    }

    /// The process's agent, if anything has asked for it.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn existing() -> Option<&'static Self> {
        GLOBAL.get()
    }

    /// Whether a range lies near code that this agent has logged. It takes no lock.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn has_logged_near(&self, address: u64, size: u64) -> bool {
        self.0.has_logged_near(address..address.saturating_add(size))
    }

    /// Logs that all code in a range is gone, whoever has logged it.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn unmapped(&self, address: u64, size: u64) -> Result<(), Error> {
        self.0.unmapped(address..address.saturating_add(size))
    }

    /// A native frame with the name of a function that is interpreted. Get one for each function, and run the
    /// function through it.
    ///
    /// `file` and `line` say where the function starts; an empty file leaves them out. While logging is switched
    /// off or dormant, the result makes no frame. So ask again when [`Agent::wants_replay`] is true.
    pub fn trampoline(
        &self,
        name: &(impl AsRef<[u8]> + ?Sized),
        file: &(impl AsRef<[u8]> + ?Sized),
        line: u32,
    ) -> Result<Trampoline, Error> {
        if !self.0.is_logging()? {
            return Ok(Trampoline::default());
        }
        self.0.trampoline(name.as_ref(), file.as_ref(), line)
    }

    /// Gives a trampoline back when its function is gone, so that it can get another name.
    pub fn release(&self, trampoline: Trampoline) {
        self.release_at(trampoline.address());
    }

    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn release_at(&self, trampoline: usize) {
        self.0.release(trampoline);
    }

    /// Makes the dump now, so that a failure shows at start-up. Does nothing while logging is switched off or
    /// dormant.
    pub fn open(&self) -> Result<(), Error> {
        if self.0.is_logging()? { self.0.open() } else { Ok(()) }
    }

    /// As [`Agent::open`], but also while logging is switched off, for a host that is about to enter a sandbox.
    /// A dormant agent still makes nothing.
    pub fn open_even_if_off(&self) -> Result<(), Error> {
        self.0.expect_sandbox();
        if self.settings().dormant { self.open() } else { self.0.open() }
    }

    /// Ends the global agent's logging for good, as the process is about to enter a sandbox. Gives false and does
    /// nothing if the host has prepared the agent for that.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn retire_global() -> bool {
        GLOBAL.get().is_none_or(|agent| agent.0.retire())
    }

    /// Makes this file the dump, for a host that may not open files. It must come before any code is logged.
    ///
    /// The file is empty, and open for reading and writing. Profilers find it only if its name is `jit-PID.dump`.
    /// A forked child logs nothing until it has handed over a file of its own.
    pub fn open_file(&self, file: File) -> Result<(), Error> {
        keeping_errno(|| self.0.open_file(file))
    }

    /// Where this process's dump is, once the agent has made one.
    pub fn path(&self) -> Option<PathBuf> {
        keeping_errno(|| self.0.path())
    }

    /// Whether functions are being logged. Ask before doing work that only logging needs.
    ///
    /// With [`Settings::unwinder`] or [`Settings::debugger`], this is always true.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.0.registry.is_on() || self.is_writing()
    }

    /// Whether functions are being written to the dump.
    ///
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    #[inline]
    pub fn is_writing(&self) -> bool {
        matches!(self.0.is_logging(), Ok(true))
    }

    /// True once each time that logging has begun after a gap: a profiler has woken the agent, or logging has been
    /// switched on. The VM should then log all the code that it has, and keep the new ids.
    ///
    /// While logging is off or dormant this costs a load and a branch, so ask at safepoints or in the event loop.
    #[inline]
    pub fn wants_replay(&self) -> bool {
        self.is_writing() && self.0.takes_replay()
    }

    /// A byte that is not 0 only while [`Agent::is_enabled`] is false, for `jitperf.h` to read without a call.
    #[doc(hidden)]
    pub fn state_address(&self) -> *const u8 {
        static ALWAYS_ON: u8 = 0;
        if self.0.registry.is_on() { &ALWAYS_ON } else { self.0.state_address() }
    }

    /// Switches logging on or off. No profiler can wake an agent that is off, and one that was dormant is so again
    /// when it is switched on. After a failure it stays off.
    pub fn set_enabled(&self, enabled: bool) {
        self.0.set_enabled(enabled);
    }

    /// The failure that stopped logging, if there was one.
    #[inline]
    pub fn failure(&self) -> Option<&Error> {
        self.0.failure()
    }

    /// The settings that the agent was made with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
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
