//! Logs the functions of an object file that LLVM's MCJIT has loaded.

mod layout;
mod lines;

use jitperf_agent::{Agent, Function, Line, Table, Unwind};
use object::{Object, ObjectSymbol, SymbolKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::cpu::CPU;
use crate::error::exception;
use layout::Layout;

type Elf<'a> = object::read::elf::ElfFile64<'a>;

/// Logs each function of the object file `image`, under the name that `rename` makes of its symbol.
///
/// `locate` gives the address of a global symbol, or 0.
#[pyfunction]
pub(crate) fn log_object(image: &[u8], locate: &Bound<'_, PyAny>, rename: &Bound<'_, PyAny>) -> PyResult<()> {
    let elf = Elf::parse(image).map_err(|error| malformed("ELF file", error))?;
    let layout = Layout::new(&elf, |symbol| locate.call1((symbol,)).ok()?.extract().ok());
    let rows = lines::read(&layout).map_err(|error| malformed("line table", error))?;

    let eh_frame = layout.relocated(".eh_frame");
    let table = Table::new(&eh_frame, layout.tables_address());
    let mut fdes = FxHashMap::default();
    let note = |fde: jitperf_cfi::eh_frame::Fde| _ = fdes.insert(fde.code.start, fde.offset);
    table.fdes(CPU, note).map_err(|error| malformed("unwind table", error))?;

    let agent = Agent::global().map_err(exception)?;
    for symbol in elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
        let Some(address) = layout.address_of(&symbol) else { continue };
        let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
        let name: String = rename.call1((name,))?.extract()?;
        let lines: Vec<Line<'_>> = rows.within(address..address + symbol.size()).collect();
        let unwind = fdes.get(&address).map_or(Unwind::None, |&fde| Unwind::Table(table.only(fde)));
        let function = Function::checked(&name, address as usize, symbol.size() as usize);
        match agent.log(function.line_rows(&lines).unwind(unwind)) {
            // The agent has said why it stopped.
            Err(error) if agent.failure().is_none() => return Err(exception(error)),
            _ => {}
        }
    }
    Ok(())
}

fn malformed(part: &str, error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("cannot read LLVM's {part}: {error}"))
}
