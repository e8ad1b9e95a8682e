use jitperf_agent::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyOSError, PyValueError};

/// ValueError for what the caller got wrong, and OSError for what the system refused.
pub(crate) fn exception(error: Error) -> PyErr {
    match error {
        Error::Invalid(_) | Error::Unwind(_) | Error::Unreadable { .. } => {
            PyValueError::new_err(error.to_string())
        }
        _ => PyOSError::new_err((error.errno(), error.to_string())),
    }
}
