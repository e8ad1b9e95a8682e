//! Logs the functions of an object file that LLVM's MCJIT has loaded.

mod layout;

use jitperf_agent::{Agent, Function, Table, Unwind};
use jitperf_object::{Elf, Image, Source};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::cpu::CPU;
use crate::error::exception;

/// Logs each function of the object file `image`, under the name that `rename` makes of its symbol. So it names
/// the inlined ones.
///
/// `locate` gives the address of a global symbol, or 0.
#[pyfunction]
pub(crate) fn log_object(image: &[u8], locate: &Bound<'_, PyAny>, rename: &Bound<'_, PyAny>) -> PyResult<()> {
    let elf = Elf::parse(image).map_err(|error| malformed("ELF file", error))?;
    let code = layout::code_sections(&elf, |symbol| locate.call1((symbol,)).ok()?.extract().ok());
    let image = Image::placed(elf, code);
    let rename = |symbol: &[u8]| rename.call1((String::from_utf8_lossy(symbol),))?.extract::<String>();
    let mut source = Source::of(&image);
    for name in source.names_mut() {
        *name = rename(name)?.into_bytes();
    }

    let eh_frame = image.relocated(".eh_frame");
    let table = Table::new(&eh_frame, image.tables_address());
    let mut fdes = FxHashMap::default();
    let note = |fde: jitperf_cfi::eh_frame::Fde| _ = fdes.insert(fde.code.start, fde.offset);
    table.fdes(CPU, note).map_err(|error| malformed("unwind table", error))?;

    let agent = Agent::global().map_err(exception)?;
    let mut first_fault = (!source.is_whole()).then(|| malformed("debug info", "it is malformed"));
    for (code, symbol) in image.functions().into_iter().filter(|(code, _)| !code.is_empty()) {
        let (name, source) = (rename(symbol)?, source.within(code.clone()));
        let unwind =
            fdes.get(&(code.start as u64)).map_or(Unwind::None, |&fde| Unwind::Table(table.only(fde)));
        let function = Function::checked(&name, code.start, code.len()).unwind(unwind);
        let function =
            function.line_rows(&source.lines).inlines(&source.inlines).first_line(source.first_line);
        let fault = agent.log_for_profiler(function).map_or_else(Some, |(_, fault)| fault);
        // If the agent has stopped, it has said why.
        if let Some(error) = fault.filter(|_| agent.failure().is_none()) {
            first_fault.get_or_insert_with(|| exception(error));
        }
    }
    first_fault.map_or(Ok(()), Err)
}

fn malformed(part: &str, error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("cannot read LLVM's {part}: {error}"))
}
