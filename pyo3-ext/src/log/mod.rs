//! `jitperf.log` and its companions, for code that a Python program generates.

mod memory;
mod source;
mod unwind;

use std::sync::{Mutex, PoisonError};

use jitperf_agent::{Agent, Function, FunctionId};
use pyo3::prelude::*;

use crate::error::exception;
use memory::Memory;
pub(crate) use source::Inline;
use source::{Rows, name_bytes};
use unwind::Description;
pub(crate) use unwind::{EhFrame, Prologue};

/// A function that `log` has recorded, for `moved` and `freed`.
#[pyclass(frozen, module = "jitperf")]
pub(crate) struct CodeId(Mutex<FunctionId>);

/// Tells profilers about a function's machine code. Call it once the code is final, before it runs.
///
/// `code` is an address with a `size`, or a buffer such as an mmap. If the code runs elsewhere, as from a
/// second mapping or because `code` is a copy, `address` says where.
///
/// `lines` holds (code offset, file, line) rows. A line of an inlined callee has its Inline as a fourth item.
/// `first_line` is where the function starts, and is logged only together with inlines.
///
/// `unwind` lets stacks go on to the function's callers. It is FRAME_POINTER, LEAF, an EhFrame, or a list of
/// the steps that the prologue and epilogues take, each with the offset of the next instruction:
///
///     (offset, "push" | "pop" | "restore" | "switch_stack", register)
///     (offset, "alloc" | "free" | "set_frame_pointer" | "reset_stack", bytes)
///     (offset, "save" | "set_frame_base", register, bytes above the stack pointer)
///     (offset, "switch_stack_stored", register, bytes from where it points)
///     (offset, "remember" | "recall" | "toggle_signing" | "outermost" | "switch_back")
///
/// Raises ValueError for unreadable memory or a description that makes no sense, and OSError if the dump
/// cannot be written. After a fault in the lines, inlines or unwind info, the function is logged all the same
/// with whatever is sound, and the exception has its CodeId as `code`.
#[pyfunction]
#[pyo3(signature = (name, code, size=None, *, address=None, lines=None, unwind=None, first_line=0))]
pub(crate) fn log(
    name: &Bound<'_, PyAny>,
    code: &Bound<'_, PyAny>,
    size: Option<usize>,
    address: Option<u64>,
    lines: Option<&Bound<'_, PyAny>>,
    unwind: Option<&Bound<'_, PyAny>>,
    first_line: u32,
) -> PyResult<CodeId> {
    let (py, name, code) = (name.py(), name_bytes(name)?, Memory::new(code, size)?);
    let (rows, description) = (Rows::new(lines), Description::new(unwind));
    let (lines, inlines) = rows.as_ref().map(Rows::lines_and_inlines).unwrap_or_default();
    let function = Function::checked(name, code.address, code.size)
        .at(address.unwrap_or(code.address as u64))
        .line_rows(&lines)
        .inlines(&inlines)
        .first_line(first_line)
        .unwind(description.as_ref().map(Description::unwind).unwrap_or_default());
    let (id, fault) = Agent::global().and_then(|agent| agent.log_with_report(function)).map_err(exception)?;
    let id = CodeId(Mutex::new(id));
    let Some(fault) = rows.err().or(description.err()).or(fault.map(exception)) else { return Ok(id) };
    fault.value(py).setattr("code", id)?;
    Err(fault)
}

/// Tells profilers that the function for which `log` returned `code` now runs at `address`.
#[pyfunction]
pub(crate) fn moved(code: &CodeId, address: u64) -> PyResult<()> {
    let mut id = code.0.lock().unwrap_or_else(PoisonError::into_inner);
    *id = Agent::global().and_then(|agent| agent.moved(*id, address)).map_err(exception)?;
    Ok(())
}

/// Tells profilers that the function for which `log` returned `code` is gone. Call it before its memory is used again.
#[pyfunction]
pub(crate) fn freed(code: &CodeId) -> PyResult<()> {
    let id = std::mem::take(&mut *code.0.lock().unwrap_or_else(PoisonError::into_inner));
    Agent::global().and_then(|agent| agent.freed(id)).map_err(exception)
}

/// True once each time that a profiler has woken the agent under JITPERF_ENABLED=auto. Then log all live code again.
#[pyfunction]
pub(crate) fn wants_replay() -> bool {
    Agent::global().is_ok_and(Agent::wants_replay)
}
