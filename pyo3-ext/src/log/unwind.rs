//! The forms that `log` takes unwind info in.

use jitperf_agent::{Register, Step, Table, Unwind};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::memory::Memory;
use crate::cpu;
use crate::error::exception;

/// Unwind info for code with one of the usual prologues.
///
/// FRAME_POINTER: the function keeps a frame pointer.
/// LEAF: it moves neither the stack pointer nor the return address.
#[pyclass(frozen, eq, hash, module = "jitperf", rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Prologue {
    FramePointer,
    Leaf,
}

/// Unwind info from a compiler: a relocated .eh_frame section, which is copied.
///
/// `table` is a buffer, or an address with a `size`. If it is itself a copy, `address` says where the
/// original lies, from which its relative pointers count.
#[pyclass(frozen, module = "jitperf")]
pub(crate) struct EhFrame {
    bytes: Vec<u8>,
    address: u64,
}

#[pymethods]
impl EhFrame {
    #[new]
    #[pyo3(signature = (table, size=None, *, address=None))]
    fn new(table: &Bound<'_, PyAny>, size: Option<usize>, address: Option<u64>) -> PyResult<Self> {
        let memory = Memory::new(table, size)?;
        if memory.size > 1 << 30 {
            return Err(PyValueError::new_err("the table is larger than 1 GiB"));
        }
        let mut bytes = vec![0; memory.size];
        jitperf_agent::read_memory(memory.address, &mut bytes).map_err(exception)?;
        Ok(Self { bytes, address: address.unwrap_or(memory.address as u64) })
    }
}

/// Owns what an [`Unwind`] borrows.
pub(super) enum Description<'py> {
    Fixed(Unwind<'static>),
    Table(Bound<'py, EhFrame>),
    Steps(Vec<(u32, Step)>),
}

impl<'py> Description<'py> {
    pub(super) fn new(given: Option<&Bound<'py, PyAny>>) -> PyResult<Self> {
        let Some(given) = given else { return Ok(Self::Fixed(Unwind::None)) };
        if let Ok(prologue) = given.cast::<Prologue>() {
            return Ok(Self::Fixed(match prologue.get() {
                Prologue::FramePointer => Unwind::FramePointer,
                Prologue::Leaf => Unwind::Leaf,
            }));
        }
        if let Ok(table) = given.cast::<EhFrame>() {
            return Ok(Self::Table(table.clone()));
        }
        let misfit =
            |_| PyTypeError::new_err("unwind must be FRAME_POINTER, LEAF, an EhFrame or a list of steps");
        let steps = given.try_iter().map_err(misfit)?;
        let steps = steps.map(|item| step(&item?.extract::<Vec<_>>().map_err(misfit)?));
        steps.collect::<PyResult<_>>().map(Self::Steps)
    }

    pub(super) fn unwind(&self) -> Unwind<'_> {
        match self {
            Self::Fixed(unwind) => *unwind,
            Self::Table(table) => Unwind::Table(Table::new(&table.get().bytes, table.get().address)),
            Self::Steps(steps) => Unwind::Steps(steps),
        }
    }
}

fn step(fields: &[Bound<'_, PyAny>]) -> PyResult<(u32, Step)> {
    let unknown =
        || PyValueError::new_err(format!("{fields:?} is not an unwind step: see help(jitperf.log)"));
    let [offset, kind, operands @ ..] = fields else { return Err(unknown()) };
    let step = match (kind.extract::<&str>()?, operands) {
        ("push", [name]) => Step::Push(register(name)?),
        ("pop", [name]) => Step::Pop(register(name)?),
        ("alloc", [bytes]) => Step::Alloc(bytes.extract()?),
        ("free", [bytes]) => Step::Free(bytes.extract()?),
        ("save", [name, above]) => Step::Save(register(name)?, above.extract()?),
        ("restore", [name]) => Step::Restore(register(name)?),
        ("set_frame_pointer", [above]) => Step::SetFramePointer(above.extract()?),
        ("reset_stack", [below]) => Step::ResetStack(below.extract()?),
        ("remember", []) => Step::Remember,
        ("recall", []) => Step::Recall,
        ("toggle_signing", []) => Step::ToggleSigning,
        ("outermost", []) => Step::Outermost,
        ("set_frame_base", [name, above]) => Step::SetFrameBase(register(name)?, above.extract()?),
        ("switch_stack", [name]) => Step::SwitchStack(register(name)?),
        ("switch_stack_stored", [name, offset]) => {
            Step::SwitchStackStored(register(name)?, offset.extract()?)
        }
        ("switch_back", []) => Step::SwitchBack,
        _ => return Err(unknown()),
    };
    Ok((offset.extract()?, step))
}

fn register(name: &Bound<'_, PyAny>) -> PyResult<Register> {
    let Ok(name) = name.cast::<PyString>() else { return name.extract().map(Register) };
    let unknown = || PyValueError::new_err(format!("{name:?} is not a general-purpose register of this CPU"));
    cpu::register(&name.to_str()?.to_ascii_lowercase()).ok_or_else(unknown)
}
