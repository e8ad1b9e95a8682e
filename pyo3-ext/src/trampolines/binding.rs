//! Ties a trampoline to a code object, in its `co_extra`, for as long as the object lives.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use jitperf_agent::Agent;
use pyo3::exceptions::PyRuntimeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::PyString;

use super::arena::Trampoline;
use super::pool::{Label, Lease, Pool};
use super::{cache, cpython};

/// Stands for all the frames beyond the depth that we name.
const TOO_DEEP: Label<'_> = Label { name: "[deeper frames]", file: "<jitperf>", line: 1 };
/// Stands for the functions that could not be logged.
const UNLOGGED: Label<'_> = Label { name: "[not logged]", ..TOO_DEEP };

/// Nothing calls into Python while this is held. So its holder is never paused, and since `os.fork` waits
/// for every other thread to pause, a child never inherits it locked.
fn pool() -> MutexGuard<'static, Pool> {
    static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(|| Mutex::new(Pool::new()));
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `co_extra` holds, packed into the pointer itself to spare an allocation for each function.
struct Binding {
    lease: Lease,
    cache_index: usize,
}

impl Binding {
    fn pack(self) -> *mut c_void {
        std::ptr::without_provenance_mut((self.lease.0 as usize + 1) * cache::ENTRIES + self.cache_index)
    }

    fn unpack(extra: *mut c_void) -> Option<Self> {
        let slot = (extra.addr() / cache::ENTRIES).checked_sub(1)?;
        Some(Self { lease: Lease(slot as u32), cache_index: extra.addr() % cache::ENTRIES })
    }
}

/// Hands out trampolines. There is one for the process.
pub(super) struct Binder {
    extra_index: ffi::Py_ssize_t,
    /// Of a code object's name, file and line. `intern!` would let other threads run in mid-call.
    attributes: [Py<PyString>; 3],
    pub(super) too_deep: Trampoline,
    unlogged: Trampoline,
}

impl Binder {
    pub(super) fn new(py: Python<'_>) -> PyResult<Self> {
        let attributes = [cpython::NAME_ATTRIBUTE, "co_filename", "co_firstlineno"]
            .map(|name| PyString::intern(py, name).unbind());
        let (_, too_deep) = pool().lease(&TOO_DEEP)?;
        let (_, unlogged) = pool().lease(&UNLOGGED)?;
        // SAFETY: the token shows that the thread is attached.
        match unsafe { ffi::PyUnstable_Eval_RequestCodeExtraIndex(unbind) } {
            ..0 => Err(PyRuntimeError::new_err("other tools have taken every co_extra slot of code objects")),
            extra_index => Ok(Self { extra_index, attributes, too_deep, unlogged }),
        }
    }

    /// The trampoline of `code`, which is made and logged on first sight.
    pub(super) fn trampoline(&self, code: &Bound<'_, PyAny>) -> Trampoline {
        // Free-threaded 3.14 does not guard `co_extra` itself.
        let trampoline = with_critical_section(code, || {
            let bind = || catch_unwind(AssertUnwindSafe(|| self.bind(code))).ok().flatten();
            self.bound(code).or_else(|| cpython::unobserved(code.py(), bind))
        });
        let Some(trampoline) = trampoline else { return self.unlogged };
        cache::insert(code.as_ptr().addr(), trampoline);
        trampoline
    }

    fn bound(&self, code: &Bound<'_, PyAny>) -> Option<Trampoline> {
        let mut extra = std::ptr::null_mut();
        // SAFETY: it is a code object, and the index is ours.
        unsafe { ffi::PyUnstable_Code_GetExtra(code.as_ptr(), self.extra_index, &mut extra) };
        Binding::unpack(extra).and_then(|binding| pool().trampoline(binding.lease))
    }

    fn bind(&self, code: &Bound<'_, PyAny>) -> Option<Trampoline> {
        let [name, file, line] = self.attributes.each_ref().map(|attribute| code.getattr(attribute).ok());
        let (name, file) = (name?.cast_into().ok()?, file?.cast_into().ok()?);
        let line = line?.extract().unwrap_or(0);
        let label = Label { name: &text(&name), file: &text(&file), line };
        let lease = Agent::global().is_ok_and(Agent::is_enabled).then(|| pool().lease(&label));
        let (lease, trampoline) = lease.and_then(Result::ok).or_else(|| pool().lease(&UNLOGGED).ok())?;
        let extra = Binding { lease, cache_index: cache::index(code.as_ptr().addr()) }.pack();
        // SAFETY: as in `bound`.
        if unsafe { ffi::PyUnstable_Code_SetExtra(code.as_ptr(), self.extra_index, extra) } != 0 {
            unbind(extra);
            return None;
        }
        Some(trampoline)
    }
}

/// Called as a code object dies, with null if it never ran.
extern "C" fn unbind(extra: *mut c_void) {
    if let Some(Binding { lease, cache_index }) = Binding::unpack(extra) {
        cache::clear(cache_index);
        pool().release(lease);
    }
}

/// A string as a dump can hold it: with neither a lone surrogate nor a NUL.
fn text<'a>(string: &'a Bound<'_, PyString>) -> Cow<'a, str> {
    match string.to_string_lossy() {
        text if text.contains('\0') => text.replace('\0', "\u{fffd}").into(),
        text => text,
    }
}
