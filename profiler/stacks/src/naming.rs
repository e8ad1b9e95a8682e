//! From an address to the frames that reports show.

use std::path::Path;
use std::sync::Arc;

use jitperf_code::text::printable_path;
use jitperf_code::{Detail, KernelSymbols, Module, ModuleId, Symbol};
use jitperf_engine::{Backing, LocatedCode, Location};

use crate::{Frame, FrameKind};

/// What the frames of a location depend on.
pub(crate) fn key_of(location: &Location) -> Option<(ModuleId, u64)> {
    match location.module() {
        Some((module, offset)) => Some((module.id(), offset)),
        None => location.mapping.as_ref().map(|mapping| (mapping.file.id, 0)),
    }
}

pub(crate) fn unknown() -> Frame {
    Frame { function: "[unknown]".into(), ..Frame::default() }
}

/// Innermost first.
pub(crate) fn frames_at(location: &Location, detail: Detail) -> Vec<Frame> {
    let symbols = location
        .module()
        .map_or_else(|| vec![Symbol::default()], |(module, at)| module.frames_at(at, detail));
    let file =
        location.mapping.as_ref().map(|mapping| &mapping.file).filter(|file| file.backing != Backing::Memory);
    let (module, nameless, kind) = match (&location.code, file) {
        (LocatedCode::Jit { .. } | LocatedCode::Interpreted { .. }, _) => {
            ("".into(), unknown().function, FrameKind::Jit)
        }
        (_, None) => return vec![unknown()],
        (_, Some(file)) => {
            let name = printable_path(Path::new(file.path.file_name().unwrap_or_default()));
            let nameless = format!("[{}]", name.trim_matches(['[', ']'])).into();
            match file.holds_jit_code() {
                true => ("".into(), nameless, FrameKind::Jit),
                false => (printable_path(&file.path).into(), nameless, FrameKind::Native),
            }
        }
    };
    framed(symbols, &module, &nameless, kind)
}

pub(crate) fn kernel_frames(symbols: &KernelSymbols, address: u64) -> Vec<Frame> {
    let module = "[kernel]".into();
    framed(symbols.frames_at(address, Detail::Names), &module, &module, FrameKind::Kernel)
}

fn framed(symbols: Vec<Symbol>, module: &Arc<str>, nameless: &Arc<str>, kind: FrameKind) -> Vec<Frame> {
    let count = symbols.len();
    let frame = |(depth, Symbol { function, source, column })| Frame {
        function: function.unwrap_or_else(|| Arc::clone(nameless)),
        module: Arc::clone(module),
        column: if source.is_some() { column } else { 0 },
        source,
        instruction: None,
        kind,
        is_inlined: depth < count,
    };
    (1..).zip(symbols).map(frame).collect()
}
