//! The forms that `log` takes lines and inlined calls in.

use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use jitperf_agent::Line;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use rustc_hash::FxHashMap;

/// A call of `name` that has been inlined. It stands at `file`, `line` and `column`, in the function itself or
/// `inside` the callee of another Inline. `first_line` is where the callee starts.
///
/// Give the name that the callee has when it is logged by itself, so that its time adds up.
#[pyclass(frozen, module = "jitperf")]
pub(crate) struct Inline {
    name: Vec<u8>,
    file: Vec<u8>,
    line: u32,
    column: u32,
    first_line: u32,
    inside: Option<Py<Inline>>,
    depth: usize,
}

#[pymethods]
impl Inline {
    #[new]
    #[pyo3(signature = (name, file, line, *, inside=None, column=0, first_line=0))]
    fn new(
        name: &Bound<'_, PyAny>,
        file: PathBuf,
        line: u32,
        inside: Option<Py<Inline>>,
        column: u32,
        first_line: u32,
    ) -> PyResult<Self> {
        // `log` takes 255. A far longer chain would overflow the C stack when it is freed.
        const MAX_DEPTH: usize = 500;
        let depth = inside.as_ref().map_or(1, |outer| outer.get().depth + 1);
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err("the inlines nest more than 255 deep"));
        }
        let (name, file) = (name_bytes(name)?.to_vec(), file.into_os_string().into_vec());
        Ok(Self { name, file, line, column, first_line, inside, depth })
    }
}

pub(super) fn name_bytes<'a>(name: &'a Bound<'_, PyAny>) -> PyResult<&'a [u8]> {
    match name.cast::<PyBytes>() {
        Ok(bytes) => Ok(bytes.as_bytes()),
        Err(_) => Ok(name.cast::<PyString>()?.to_str()?.as_bytes()),
    }
}

/// A code offset, a file, a line, and the call that the line is inside.
type Row<'py> = (u32, Vec<u8>, u32, Option<Bound<'py, Inline>>);

/// Owns what the agent's lines and inlines borrow.
pub(super) struct Rows<'py>(Vec<Row<'py>>);

impl<'py> Rows<'py> {
    pub(super) fn new(lines: Option<&Bound<'py, PyAny>>) -> PyResult<Self> {
        let rows = lines.map(PyAnyMethods::try_iter).transpose()?.into_iter().flatten().map(|row| {
            let row = row?;
            let (offset, file, line, inside): (u32, PathBuf, u32, _) = if row.cast::<PyTuple>()?.len() == 4 {
                row.extract()?
            } else {
                row.extract().map(|(offset, file, line)| (offset, file, line, None))?
            };
            Ok((offset, file.into_os_string().into_vec(), line, inside))
        });
        rows.collect::<PyResult<_>>().map(Self)
    }

    pub(super) fn lines_and_inlines(&self) -> (Vec<Line<'_>>, Vec<jitperf_agent::Inline<'_>>) {
        let mut numbering = Numbering::default();
        let lines = self.0.iter().map(|(offset, file, line, inside)| {
            Line::new(*offset, file, *line).inside(numbering.number(inside.as_ref().map(Bound::get)))
        });
        (lines.collect(), numbering.inlines)
    }
}

#[derive(Default)]
struct Numbering<'a> {
    inlines: Vec<jitperf_agent::Inline<'a>>,
    numbers: FxHashMap<*const Inline, u32>,
}

impl<'a> Numbering<'a> {
    fn number(&mut self, call: Option<&'a Inline>) -> u32 {
        let Some(call) = call else { return 0 };
        if let Some(&number) = self.numbers.get(&std::ptr::from_ref(call)) {
            return number;
        }
        let inside = self.number(call.inside.as_ref().map(Py::get));
        let inline = jitperf_agent::Inline::new(&call.name, &call.file, call.line);
        self.inlines.push(inline.column(call.column).first_line(call.first_line).inside(inside));
        self.numbers.insert(call, self.inlines.len() as u32);
        self.inlines.len() as u32
    }
}
