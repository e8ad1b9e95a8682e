//! Reads the frames of a CPython in another process.

use std::sync::Arc;

use jitperf_chain::LoadedBinary;
use jitperf_cpython::{Cpython, CpythonWalker, UnknownCpython};

use crate::{LoadedRuntime, OutsideWalker, WalkRefusal, walked};

pub(super) fn identify(loaded: &LoadedRuntime) -> Option<Result<Cpython, UnknownCpython>> {
    let binary = loaded.binary()?;
    Cpython::identify(&loaded.space, |name| binary.symbol(name))
}

pub(super) fn find(loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
    Some(match identify(loaded)? {
        Ok(python) => Ok(walked::from_outside::<CpythonWalker>(python)),
        Err(UnknownCpython::Unreadable) => Err(WalkRefusal::Unreadable),
        Err(cause) => Err(WalkRefusal::Unknown(cause.to_string())),
    })
}
