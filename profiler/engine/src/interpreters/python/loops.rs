//! Knows the native frames that stand for Python functions.

use std::rc::Rc;

use jitperf_code::{Binary, Detail, Module, ModuleId};
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::{Code, Location};

const MOST_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub(super) struct Loops {
    is_cpython: FxHashMap<ModuleId, bool>,
    is_loop: FxHashMap<(ModuleId, u64), bool>,
}

impl Loops {
    /// Whether it is in the function that evaluates bytecode.
    pub(super) fn is_loop(&mut self, location: &Location) -> bool {
        let Code::Native(binary, address) = &location.code else { return false };
        if self.is_cpython.len().max(self.is_loop.len()) > MOST_REMEMBERED {
            *self = Self::default();
        }
        let is_named_so = || {
            let name = binary.frames_at(*address, Detail::Frugal).pop().and_then(|symbol| symbol.function);
            name.is_some_and(|name| {
                name.starts_with("_PyEval_EvalFrameDefault") || &*name == "PyEval_EvalFrameEx"
            })
        };
        *self.is_cpython.entry(binary.id()).or_insert_with(|| is_cpython(binary))
            && *self.is_loop.entry((binary.id(), *address)).or_insert_with(is_named_so)
    }

    /// Whether Python runs in these frames, and they do not say what.
    pub(super) fn lack_names(&mut self, frames: &[Rc<Location>]) -> bool {
        frames.iter().any(|frame| self.is_loop(frame)) && !frames.iter().any(|frame| is_trampoline(frame))
    }
}

/// Whether it is what a frame hook, CPython's or our package's, puts on the stack for a function.
pub(super) fn is_trampoline(location: &Location) -> bool {
    matches!(&location.code, Code::Jit { placement, .. } if placement.function.name().starts_with("py::"))
}

fn is_cpython(binary: &Binary) -> bool {
    let file = binary.is_readable().then(|| object::File::parse(&*binary.contents).ok()).flatten();
    file.is_some_and(|file| file.dynamic_symbols().any(|symbol| symbol.name_bytes() == Ok(b"PyCode_Type")))
}
