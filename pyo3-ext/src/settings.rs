//! `jitperf.configure`.

use jitperf_agent::{Agent, Settings};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::error::exception;

/// Has `log` also serve the process's own unwinder, or gdb and LLDB, as JITPERF_UNWINDER=1 and JITPERF_DEBUGGER=1 do.
///
/// It must come before every other call. Later, it raises RuntimeError unless what it asks for is on already.
#[pyfunction]
#[pyo3(signature = (*, unwinder=false, debugger=false))]
pub(crate) fn configure(unwinder: bool, debugger: bool) -> PyResult<()> {
    let mut settings = Settings::from_env_or_disabled();
    settings.unwinder |= unwinder;
    settings.debugger |= debugger;
    let agent = Agent::configure(settings).or_else(|_| Agent::global()).map_err(exception)?;
    if (unwinder && !agent.settings().unwinder) || (debugger && !agent.settings().debugger) {
        return Err(PyRuntimeError::new_err(
            "jitperf is in use already: call configure first, or set JITPERF_UNWINDER=1 or JITPERF_DEBUGGER=1",
        ));
    }
    Ok(())
}
