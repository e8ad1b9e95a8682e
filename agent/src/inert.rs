//! The agent where there is no Linux perf: logging is never on.

use std::ffi::OsString;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use crate::{Declaration, Error, Function, FunctionId, ResolvedFrame, Settings, Trampoline};

pub(crate) struct Logger {
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
}

pub(crate) struct Registry;

impl Registry {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        false
    }

    pub(crate) fn add(&self, _: &Function<'_>, _: &mut Option<Error>) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn relocate(&self, _: FunctionId, _: u64) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn remove(&self, _: FunctionId) -> Result<(), Error> {
        Ok(())
    }
}

impl Logger {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings, registry: Registry }
    }

    #[inline]
    pub(crate) fn is_logging(&self) -> Result<bool, Error> {
        Ok(false)
    }

    pub(crate) fn log(&self, _: &Function<'_>, _: &mut Option<Error>) -> Result<FunctionId, Error> {
        Ok(FunctionId::default())
    }

    pub(crate) fn moved(&self, id: FunctionId, _: u64) -> Result<u64, Error> {
        Ok(id.index)
    }

    pub(crate) fn freed(&self, _: FunctionId) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn has_logged_near(&self, _: Range<u64>) -> bool {
        false
    }

    pub(crate) fn unmapped(&self, _: Range<u64>) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn trampoline(&self, _: &[u8], _: &[u8], _: u32) -> Result<Trampoline, Error> {
        Ok(Trampoline::default())
    }

    pub(crate) fn release(&self, _: usize) {}

    pub(crate) fn open(&self) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn open_file(&self, _: File) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn expect_sandbox(&self) {}

    pub(crate) fn retire(&self) -> bool {
        true
    }

    pub(crate) fn path(&self) -> Option<PathBuf> {
        None
    }

    pub(crate) fn resolve(&self, _: &[usize], _: &mut dyn FnMut(&ResolvedFrame<'_>)) -> Result<(), Error> {
        Ok(())
    }

    pub(crate) fn takes_replay(&self) -> bool {
        false
    }

    pub(crate) fn state_address(&self) -> *const u8 {
        &1
    }

    pub(crate) fn set_enabled(&self, _: bool) {}

    pub(crate) fn failure(&self) -> Option<&Error> {
        None
    }

    pub(crate) fn finish(&self) {}
}

/// A checked copy. This platform has none, so every range gives [`Error::Unreadable`].
pub fn read_memory(address: usize, buffer: &mut [u8]) -> Result<(), Error> {
    Err(Error::Unreadable { address, size: buffer.len() })
}

pub(crate) fn variable(_: &str) -> Option<OsString> {
    None
}

pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(crate) fn warn_of(_: &Error) {}

pub(crate) fn at_exit(_: fn()) {}

pub(crate) fn name_of_bytecode(_: &[u8]) -> Vec<u8> {
    Vec::new()
}

pub(crate) fn declare(_: &Declaration) -> Result<(), Error> {
    Ok(())
}

pub(crate) fn set_root(_: usize) {}
