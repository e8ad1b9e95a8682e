//! Ties a trampoline to a code object, in its `co_extra`, for as long as the object lives.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jitperf_agent::{Agent, Error};
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::PyString;

use super::{cache, cpython};
use crate::error::exception;

/// The address of a trampoline for a Python function.
fn lease(name: &str, file: &str, line: u32) -> Result<usize, Error> {
    Ok(Agent::global()?.trampoline(&["py::", name, ":", file].concat(), file, line)?.address())
}

/// What `co_extra` holds, packed into the pointer itself to spare an allocation for each function.
struct Binding {
    /// A function that could not be logged has none of its own.
    trampoline: Option<usize>,
    cache_index: usize,
}

/// Linux maps nothing beyond 48 bits unless asked to, and no code lies at 1.
impl Binding {
    fn pack(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.trampoline.unwrap_or(1) * cache::ENTRIES + self.cache_index)
    }

    fn unpack(extra: *mut c_void) -> Option<Self> {
        let trampoline = Some(extra.addr() / cache::ENTRIES).filter(|&address| address != 1);
        (!extra.is_null()).then_some(Self { trampoline, cache_index: extra.addr() % cache::ENTRIES })
    }
}

/// Hands out trampolines. There is one for the process.
pub(super) struct Binder {
    extra_index: ffi::Py_ssize_t,
    /// Of a code object's name, file and line. `intern!` would let other threads run in mid-call.
    attributes: [Py<PyString>; 3],
    /// Stands for all the frames beyond the depth that we name.
    pub(super) too_deep: usize,
    /// Stands for the functions that could not be logged.
    unlogged: usize,
}

impl Binder {
    pub(super) fn new(py: Python<'_>) -> PyResult<Self> {
        let attributes = [cpython::NAME_ATTRIBUTE, "co_filename", "co_firstlineno"]
            .map(|name| PyString::intern(py, name).unbind());
        let stand_in = |name| {
            lease(name, "<jitperf>", 1).map_err(|error| match error {
                Error::Exhausted(_) => PyRuntimeError::new_err(format!("cannot make trampolines: {error}")),
                _ => exception(error),
            })
        };
        let (too_deep, unlogged) = (stand_in("[deeper frames]")?, stand_in("[not logged]")?);
        // SAFETY: the token shows that the thread is attached.
        match unsafe { ffi::PyUnstable_Eval_RequestCodeExtraIndex(unbind) } {
            ..0 => Err(PyRuntimeError::new_err("other tools have taken every co_extra slot of code objects")),
            extra_index => Ok(Self { extra_index, attributes, too_deep, unlogged }),
        }
    }

    /// The address of the trampoline of `code`, which is made and logged on first sight.
    pub(super) fn trampoline(&self, code: &Bound<'_, PyAny>) -> usize {
        // Free-threaded 3.14 does not guard `co_extra` itself.
        let trampoline = with_critical_section(code, || {
            let bind = || catch_unwind(AssertUnwindSafe(|| self.bind(code))).ok().flatten();
            self.bound(code).or_else(|| cpython::unobserved(code.py(), bind))
        });
        let Some(trampoline) = trampoline else { return self.unlogged };
        cache::insert(code.as_ptr().addr(), trampoline);
        trampoline
    }

    fn bound(&self, code: &Bound<'_, PyAny>) -> Option<usize> {
        let mut extra = std::ptr::null_mut();
        // SAFETY: it is a code object, and the index is ours.
        unsafe { ffi::PyUnstable_Code_GetExtra(code.as_ptr(), self.extra_index, &mut extra) };
        Binding::unpack(extra).map(|binding| binding.trampoline.unwrap_or(self.unlogged))
    }

    fn bind(&self, code: &Bound<'_, PyAny>) -> Option<usize> {
        let [name, file, line] = self.attributes.each_ref().map(|attribute| code.getattr(attribute).ok());
        let (name, file) = (name?.cast_into().ok()?, file?.cast_into().ok()?);
        let line = line?.extract().unwrap_or(0);
        let is_logging = Agent::global().is_ok_and(Agent::is_writing);
        let trampoline = is_logging.then(|| lease(&text(&name), &text(&file), line).ok()).flatten();
        let extra = Binding { trampoline, cache_index: cache::index(code.as_ptr().addr()) }.pack();
        // SAFETY: as in `bound`.
        if unsafe { ffi::PyUnstable_Code_SetExtra(code.as_ptr(), self.extra_index, extra) } != 0 {
            unbind(extra);
            return None;
        }
        Some(trampoline.unwrap_or(self.unlogged))
    }
}

/// Called as a code object dies, with null if it never ran.
extern "C" fn unbind(extra: *mut c_void) {
    if let Some(Binding { trampoline, cache_index }) = Binding::unpack(extra) {
        cache::clear(cache_index);
        if let (Some(trampoline), Ok(agent)) = (trampoline, Agent::global()) {
            agent.release_at(trampoline);
        }
    }
}

/// A string as a dump can hold it: with neither a lone surrogate nor a NUL.
fn text<'a>(string: &'a Bound<'_, PyString>) -> Cow<'a, str> {
    match string.to_string_lossy() {
        text if text.contains('\0') => text.replace('\0', "\u{fffd}").into(),
        text => text,
    }
}
