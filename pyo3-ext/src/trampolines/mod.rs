//! Gives each Python function a native frame of its own, through the frame hook of PEP 523.

mod binding;
mod cache;
mod cpython;
mod hook;
mod stack;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use jitperf_agent::Agent;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::exception;
use binding::Binder;
use cpython::{evaluate_plainly, evaluator_is_one_of, set_evaluator};

static BINDER: PyOnceLock<Binder> = PyOnceLock::new();
/// Whether the program wants the hook. It is still taken off while some thread is deep in its stack.
static WANTED: AtomicBool = AtomicBool::new(false);

/// Sets the frame hook, unless the environment has switched logging off.
#[pyfunction]
pub(crate) fn set_hook(py: Python<'_>) -> PyResult<()> {
    let agent = Agent::global().map_err(exception)?;
    if let Some(failure) = agent.failure() {
        return Err(exception(failure.clone()));
    }
    if !agent.is_writing() {
        return Ok(());
    }
    if has_foreign_hook(py) {
        return Err(PyRuntimeError::new_err(
            "another tool, such as a debugger or a JIT, has set the interpreter's frame hook (PEP 523), \
             and there is only one: switch that tool off",
        ));
    }
    BINDER.get_or_try_init(py, || Binder::new(py))?;
    cpython::c_calls::measure(py);
    WANTED.store(true, SeqCst);
    resume(py);
    Ok(())
}

/// Removes the frame hook, if it is ours.
#[pyfunction]
pub(crate) fn clear_hook(py: Python<'_>) {
    WANTED.store(false, SeqCst);
    suspend(py);
}

/// Whether `set_hook` was called more recently than `clear_hook`.
#[pyfunction]
pub(crate) fn wants_hook() -> bool {
    WANTED.load(SeqCst)
}

/// Whether another tool's frame hook is set.
#[pyfunction]
pub(crate) fn has_foreign_hook(py: Python<'_>) -> bool {
    !evaluator_is_one_of(py, &[hook::evaluate, evaluate_plainly])
}

/// Takes the hook off. False if it was not on, as when another tool's hook calls ours.
fn suspend(py: Python<'_>) -> bool {
    let hooked = evaluator_is_one_of(py, &[hook::evaluate]);
    if hooked {
        set_evaluator(py, evaluate_plainly);
    }
    hooked
}

/// Puts the hook on, if it is wanted and no other has taken its place.
#[pyfunction]
pub(crate) fn resume(py: Python<'_>) {
    if wants_hook() && evaluator_is_one_of(py, &[evaluate_plainly]) {
        set_evaluator(py, hook::evaluate);
    }
}
