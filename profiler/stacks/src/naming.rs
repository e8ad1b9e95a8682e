//! From an address to the frames that reports show.

use std::path::Path;
use std::sync::Arc;

use jitperf_code::text::printable_path;
use jitperf_code::{Detail, KernelSymbols, Module, ModuleId, Symbol};
use jitperf_engine::{Backing, LocatedCode, Location};

use crate::{Frame, FrameKind};

/// A position in a module. Locations with the same key have the same frames, in whichever process they are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CodeKey {
    pub(crate) module: ModuleId,
    pub(crate) offset: u64,
}

/// A mapping whose code cannot be read has one key as a whole, and unmapped memory has none.
pub(crate) fn key_of(location: &Location) -> Option<CodeKey> {
    match location.module() {
        Some((module, offset)) => Some(CodeKey { module: module.id(), offset }),
        None => location.mapping.as_ref().map(|mapping| CodeKey { module: mapping.file.id, offset: 0 }),
    }
}

pub(crate) fn unknown() -> Frame {
    Frame { function: Frame::UNKNOWN.into(), ..Frame::default() }
}

/// The frames at a location, innermost first.
pub fn frames_at(location: &Location, detail: Detail) -> Vec<Frame> {
    let symbols = match location.module() {
        Some((module, offset)) => module.frames_at(offset, detail),
        None => vec![Symbol::default()],
    };
    match nameless_frame(location) {
        Some(nameless) => frames_of_symbols(symbols, &nameless),
        None => vec![unknown()],
    }
}

/// The frames at an address in the kernel, innermost first.
pub(crate) fn kernel_frames(symbols: &KernelSymbols, address: u64) -> Vec<Frame> {
    let name: Arc<str> = "[kernel]".into();
    let nameless =
        Frame { function: Arc::clone(&name), module: name, kind: FrameKind::Kernel, ..Frame::default() };
    frames_of_symbols(symbols.frames_at(address, Detail::Names), &nameless)
}

/// The frame that a location has if no symbol names it. Returns `None` for memory that nothing describes.
fn nameless_frame(location: &Location) -> Option<Frame> {
    match &location.code {
        LocatedCode::Jit { .. } => return Some(Frame { kind: FrameKind::Jit, ..unknown() }),
        LocatedCode::Interpreted { function, .. } => {
            return Some(Frame {
                kind: FrameKind::Jit,
                is_interpreted: function.is_interpreted(),
                ..unknown()
            });
        }
        LocatedCode::Native(..) | LocatedCode::Unknown => {}
    }
    let file = &location.mapping.as_ref()?.file;
    if file.backing == Backing::Memory {
        return None;
    }
    let file_name = printable_path(Path::new(file.path.file_name().unwrap_or_default()));
    let function = format!("[{}]", file_name.trim_matches(['[', ']'])).into();
    if file.holds_jit_code() {
        return Some(Frame {
            function,
            kind: FrameKind::Jit,
            is_interpreted: file.holds_interpreted_functions(),
            ..Frame::default()
        });
    }
    Some(Frame {
        function,
        module: printable_path(&file.path).into(),
        kind: FrameKind::Native,
        ..Frame::default()
    })
}

/// Each symbol is inlined into the next. What a symbol does not say comes from `nameless`.
fn frames_of_symbols(symbols: Vec<Symbol>, nameless: &Frame) -> Vec<Frame> {
    let count = symbols.len();
    let mut frames = Vec::with_capacity(count);
    for (index, symbol) in symbols.into_iter().enumerate() {
        frames.push(Frame {
            function: symbol.function.unwrap_or_else(|| Arc::clone(&nameless.function)),
            module: Arc::clone(&nameless.module),
            column: if symbol.source.is_some() { symbol.column } else { 0 },
            source: symbol.source,
            instruction: None,
            kind: nameless.kind,
            is_interpreted: nameless.is_interpreted,
            is_inlined: index + 1 < count,
        });
    }
    frames
}
