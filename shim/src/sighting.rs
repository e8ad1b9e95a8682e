//! The one way from a hook to the agent. A hook describes the code that it has heard of as a [`Sighting`].

use std::borrow::Cow;
use std::fmt;

use jitperf_agent::{Agent, Error, Function, FunctionId, Inline, Line, Table, Unwind, read_memory};
use jitperf_positions::Code;

use crate::settings::Hook;
use crate::{seen, sys};

/// Longer names are cut.
pub(crate) const MAX_NAME: usize = 1 << 20;

/// Code that a hook has heard of. Nothing in it is trusted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sighting<'a> {
    /// Empty if the hook knows no name.
    pub(crate) name: &'a [u8],
    pub(crate) address: usize,
    pub(crate) size: usize,
    pub(crate) lines: &'a [Line<'a>],
    /// The inlined calls, to which `lines` refer.
    pub(crate) inlines: &'a [Inline<'a>],
    /// The line on which the function starts, or 0.
    pub(crate) first_line: u32,
    pub(crate) rules: Option<Table<'a>>,
}

/// Whether `hook` should do the work of finding code.
pub(crate) fn is_wanted(hook: Hook) -> bool {
    hook.is_on() && Agent::global().is_ok_and(Agent::is_writing)
}

impl<'a> From<Code<'a>> for Sighting<'a> {
    fn from(Code { name, address, size, first_line, positions }: Code<'a>) -> Self {
        Self {
            name: name.as_bytes(),
            address,
            size,
            lines: &positions.lines,
            inlines: &positions.inlines,
            first_line,
            rules: None,
        }
    }
}

impl Sighting<'_> {
    /// Logs the code, unless another hook has logged it under a name.
    pub(crate) fn log(&self, hook: Hook) {
        self.log_for_id(hook);
    }

    /// Like [`log`](Self::log), for a hook that will hear of the code's end and needs its id for that.
    pub(crate) fn log_for_id(&self, hook: Hook) -> Option<FunctionId> {
        let address = self.address as u64;
        if self.size == 0 {
            return None;
        }
        let is_logged =
            if self.name.is_empty() { seen::is_named(address) } else { seen::by_another(hook, address) };
        // A perf map has only names, so code from a runtime's own log is worth logging again.
        if is_logged && hook != Hook::RuntimeLog {
            hook.debug(format_args!("skipped {self}: it has been logged already"));
            return None;
        }
        let id = match self.write(hook) {
            Ok(id) => id,
            Err(error) => {
                hook.debug(format_args!("skipped {self}: {error}"));
                return None;
            }
        };
        hook.fired(format_args!("{self}"));
        let mut buffer = [0; seen::HEAD];
        let head = &mut buffer[..self.size.min(seen::HEAD)];
        if !self.name.is_empty() && read_memory(self.address, head).is_ok() {
            seen::remember(hook, address, head);
        }
        Some(id)
    }

    /// Gives the code to the agent. A name is worth having even without the rules or the bytes.
    fn write(&self, hook: Hook) -> Result<FunctionId, Error> {
        /// Up to so many zeros are logged in place of code that cannot be read.
        const MAX_ZEROS: usize = 1 << 24;
        let agent = Agent::global()?;
        let name = self.loggable_name();
        let unwind = self.rules.map_or(Unwind::None, Unwind::Table);
        let function = self.with_source(Function::checked(&name, self.address, self.size)).unwind(unwind);
        let (id, fault) = match agent.log_for_profiler(function) {
            Err(Error::Unreadable { .. }) if self.size <= MAX_ZEROS && sys::is_mapped(self.address) => {
                hook.debug(format_args!("skipped the bytes of {self}: they cannot be read"));
                let mut zeros = Vec::new();
                zeros.try_reserve(self.size).map_err(|_| Error::Exhausted(libc::ENOMEM))?;
                zeros.resize(self.size, 0);
                let function = Function::new(&name, &zeros).at(self.address as u64);
                agent.log_for_profiler(self.with_source(function))?
            }
            logged => logged?,
        };
        if let Some(fault) = fault {
            hook.debug(format_args!("skipped a part of {self}: {fault}"));
        }
        Ok(id)
    }

    fn with_source<'a>(&'a self, function: Function<'a>) -> Function<'a> {
        function.line_rows(self.lines).inlines(self.inlines).first_line(self.first_line)
    }

    /// The name as a dump can hold it: not empty, not too long, and without a NUL.
    fn loggable_name(&self) -> Cow<'_, [u8]> {
        match &self.name[..self.name.len().min(MAX_NAME)] {
            [] => format!("jit_{:#x}", self.address).into_bytes().into(),
            name if name.contains(&0) => {
                name.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect()
            }
            name => name.into(),
        }
    }
}

impl fmt::Display for Sighting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\", {} bytes at {:#x}", self.loggable_name().escape_ascii(), self.size, self.address)
    }
}
