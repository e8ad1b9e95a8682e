//! Tells the process's own unwinder, and debuggers, of the functions that are logged.
//!
//! This has nothing to do with the dump, and goes on while the agent is dormant or off: whether an exception is caught
//! must not depend on a profiler. A process has one unwinder and one list for debuggers, so all its agents share what
//! is kept here, and a function is known by its address.

#[cfg_attr(not(feature = "debugger"), path = "no_debugger.rs")]
mod debugger;
mod fork_gate;
#[cfg(any(feature = "debugger", feature = "unwinder"))]
mod overlap;
#[cfg_attr(not(feature = "unwinder"), path = "no_unwinder.rs")]
mod unwinder;

use std::ops::Range;

use super::sys::{self, Visit};
use super::tables::{self, Ending};
use crate::function::{Code, check_range};
use crate::{Error, Function, FunctionId, Settings, Unwind};

/// One that is told of functions. An earlier function that shares a byte with a new one is gone.
trait Listener: Sync {
    /// Does what must not happen under a lock, such as asking the loader.
    fn prepare(&self) -> Result<(), Error> {
        Ok(())
    }

    /// `rules` are the instructions of the function's FDE.
    fn add(&self, function: &Function<'_>, rules: Option<&[u8]>) -> Result<(), Error>;

    /// Does nothing unless a function has exactly the addresses `code`.
    fn relocate(&self, code: Range<u64>, new_address: u64) -> Result<(), Error>;

    /// Does nothing unless a function has exactly the addresses `code`.
    fn remove(&self, code: Range<u64>) -> Result<(), Error>;
}

/// The listeners that an agent's settings ask for.
pub(crate) struct Registry {
    listeners: Vec<&'static dyn Listener>,
}

impl Registry {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut listeners = Vec::new();
        if settings.unwinder {
            listeners.extend(unwinder::if_linked());
        }
        if settings.debugger {
            listeners.extend(debugger::if_linked());
        }
        Self { listeners }
    }

    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub(crate) fn add(&self, function: &Function<'_>, fault: &mut Option<Error>) -> Result<(), Error> {
        function.check()?;
        let visit = Visit::begin()?;
        let mut checked_copy = Vec::new();
        let code = match function.code {
            Code::Borrowed(code) => code,
            Code::Unchecked { address, size } => {
                sys::read_into(&mut checked_copy, address, size, visit.thread)?
            }
        };
        // The encoder wants room for its largest row at each step. This much spares it from growing, and is
        // still a size that allocators keep at hand.
        let mut instructions = Vec::with_capacity(1000);
        let mut rules = None;
        if !matches!(function.unwind, Unwind::None) {
            match tables::encode(&mut instructions, function, code, Ending::Joinable) {
                Ok(()) => rules = Some(&instructions[..]),
                Err(error) => _ = fault.get_or_insert(error),
            }
        }
        if let Err(error) = self.tell(|listener| listener.add(function, rules)) {
            fault.get_or_insert(error);
        }
        Ok(())
    }

    pub(crate) fn relocate(&self, id: FunctionId, new_address: u64) -> Result<(), Error> {
        let code = code_of(id)?;
        check_range(new_address, id.size as u32)?;
        if new_address == id.address {
            return Ok(());
        }
        let _visit = Visit::begin()?;
        self.tell(|listener| listener.relocate(code.clone(), new_address))
    }

    pub(crate) fn remove(&self, id: FunctionId) -> Result<(), Error> {
        let code = code_of(id)?;
        let _visit = Visit::begin()?;
        self.tell(|listener| listener.remove(code.clone()))
    }

    /// One listener's failure does not keep the news from the other.
    fn tell(&self, news: impl Fn(&dyn Listener) -> Result<(), Error>) -> Result<(), Error> {
        let mut outcome = Ok(());
        for &listener in &self.listeners {
            let result = listener.prepare().and_then(|()| fork_gate::between_forks(|| news(listener)));
            outcome = outcome.and(result);
        }
        outcome
    }
}

fn code_of(id: FunctionId) -> Result<Range<u64>, Error> {
    let size = u32::try_from(id.size).map_err(|_| Error::Invalid("the id is not one of this agent's"))?;
    check_range(id.address, size)?;
    Ok(id.address..id.address + id.size)
}
