//! `jitperf.log` and `jitperf.moved`, for code that a Python program generates.

mod memory;
mod unwind;

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use jitperf_agent::{Agent, Function, FunctionId, Line};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::error::exception;
use memory::Memory;
use unwind::Description;
pub(crate) use unwind::{EhFrame, Prologue};

/// A function that `log` has recorded, for `moved`.
#[pyclass(frozen, module = "jitperf")]
pub(crate) struct CodeId(Mutex<FunctionId>);

/// Tells profilers about a function's machine code. Call it once the code is final, before it runs.
///
/// `code` is an address with a `size`, or a buffer such as an mmap. If the code runs elsewhere, as from a
/// second mapping or because `code` is a copy, `address` says where.
///
/// `lines` holds (code offset, file, line) rows, with offsets that do not decrease.
///
/// `unwind` lets stacks go on to the function's callers. It is FRAME_POINTER, LEAF, an EhFrame, or a list of
/// the steps that the prologue and epilogues take, each with the offset of the next instruction:
///
///     (offset, "push" | "pop" | "restore", register)
///     (offset, "alloc" | "free" | "set_frame_pointer" | "reset_stack", bytes)
///     (offset, "save", register, bytes above the stack pointer)
///     (offset, "remember" | "recall" | "toggle_signing")
///
/// Raises ValueError for unreadable memory or a description that makes no sense, and OSError if the dump
/// cannot be written.
#[pyfunction]
#[pyo3(signature = (name, code, size=None, *, address=None, lines=None, unwind=None))]
pub(crate) fn log(
    name: &Bound<'_, PyAny>,
    code: &Bound<'_, PyAny>,
    size: Option<usize>,
    address: Option<u64>,
    lines: Option<&Bound<'_, PyAny>>,
    unwind: Option<&Bound<'_, PyAny>>,
) -> PyResult<CodeId> {
    let name = match name.cast::<PyBytes>() {
        Ok(bytes) => bytes.as_bytes(),
        Err(_) => name.cast::<PyString>()?.to_str()?.as_bytes(),
    };
    let code = Memory::new(code, size)?;
    let rows = lines.map(line_rows).transpose()?.unwrap_or_default();
    let lines: Vec<_> = rows.iter().map(|(offset, file, line)| Line::new(*offset, file, *line)).collect();
    let description = Description::new(unwind)?;
    let function = Function::checked(name, code.address, code.size)
        .at(address.unwrap_or(code.address as u64))
        .line_rows(&lines)
        .unwind(description.unwind());
    let id = Agent::global().and_then(|agent| agent.log(function)).map_err(exception)?;
    Ok(CodeId(Mutex::new(id)))
}

/// Tells profilers that the function for which `log` returned `code` now runs at `address`.
#[pyfunction]
pub(crate) fn moved(code: &CodeId, address: u64) -> PyResult<()> {
    let mut id = code.0.lock().unwrap_or_else(PoisonError::into_inner);
    *id = Agent::global().and_then(|agent| agent.moved(*id, address)).map_err(exception)?;
    Ok(())
}

fn line_rows(lines: &Bound<'_, PyAny>) -> PyResult<Vec<(u32, Vec<u8>, u32)>> {
    let rows = lines.try_iter()?.map(|row| {
        let (offset, file, line): (u32, PathBuf, u32) = row?.extract()?;
        Ok((offset, file.into_os_string().into_vec(), line))
    });
    rows.collect()
}
