//! The frames of one walk, with their functions looked up.

use std::rc::Rc;

use jitperf_sampler::{ChainStyle, NO_OFFSET, WalkEntry};

use super::WalkedProcess;
use super::bytecode::{KnownCode, PlacedFunction};
use crate::Location;

/// Each list starts with the innermost.
#[derive(Default)]
pub(super) struct WalkedFrames {
    pub(super) frames: Vec<WalkedFrame>,
    /// A walk has anchors, or runs and a style, or none of them.
    pub(super) anchors: Vec<WalkAnchor>,
    pub(super) runs: Vec<Run>,
    pub(super) style: Option<ChainStyle>,
    /// Whether the walk's innermost frame is missing here, since no logged bytecode has its position.
    pub(super) lacks_innermost: bool,
    /// Whether the physical stack has a dispatch loop, or code that stands for one.
    pub(super) has_host: bool,
}

pub(super) struct WalkedFrame {
    pub(super) code: PlacedFunction,
    /// The offset of the position that the frame has stored, if that lies in the function's bytecode.
    pub(super) offset: Option<u32>,
    /// Whether machine code from the runtime's JIT runs the function.
    pub(super) is_compiled: bool,
    /// Whether the frame is not on the thread's stack, so that no dispatch loop runs it.
    pub(super) is_suspended: bool,
}

/// Ties the walked frames since the last anchor to the physical frame that runs them.
pub(super) struct WalkAnchor {
    /// An address inside that physical frame.
    pub(super) address: u64,
    /// The index after the last of those walked frames.
    pub(super) end: usize,
}

/// The frames that one call of the dispatch loop runs.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// The address of the innermost of them.
    pub(super) address: u64,
    /// The index of that frame. The run ends where the next starts.
    pub(super) start: usize,
}

impl WalkedFrame {
    /// The offset of an address, if a position in the frame's function can have it.
    pub(super) fn offset_of(&self, address: u64) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.code.start)?).ok()?;
        (offset <= self.code.size).then_some(offset)
    }

    /// Whether the frame has stored this very position.
    pub(super) fn is_at(&self, address: u64) -> bool {
        self.offset.is_some() && self.offset_of(address) == self.offset
    }

    /// The line of the instruction that is under way at a position.
    pub(super) fn line_at(&self, offset: u32, style: ChainStyle) -> u32 {
        self.code.function.line_at(offset.saturating_sub(style.position_is_next.into()))
    }
}

impl WalkedFrames {
    pub(super) fn clear(&mut self) {
        self.frames.clear();
        self.anchors.clear();
        self.runs.clear();
        self.style = None;
        self.lacks_innermost = false;
        self.has_host = false;
    }

    /// Adds the frames of a walk. Returns `None` if a function is not known.
    pub(super) fn fill(
        &mut self,
        entries: &[WalkEntry],
        known: &mut KnownCode,
        process: &dyn WalkedProcess,
    ) -> Option<()> {
        let mut is_innermost = true;
        for &entry in entries {
            match entry {
                WalkEntry::Anchor(address) => {
                    self.anchors.push(WalkAnchor { address, end: self.frames.len() })
                }
                WalkEntry::Run(address) => self.runs.push(Run { address, start: self.frames.len() }),
                WalkEntry::Style(style) => self.style = Some(style),
                WalkEntry::Word(_) => {}
                WalkEntry::Frame { code, offset } => {
                    let code = known.described(code, process)?;
                    self.push(code, Some(offset).filter(|&offset| offset != NO_OFFSET));
                }
                WalkEntry::Suspended { code, offset } => {
                    let code = known.described(code, process)?;
                    self.frames.push(WalkedFrame {
                        code,
                        offset: Some(offset),
                        is_compiled: false,
                        is_suspended: true,
                    });
                }
                WalkEntry::InLoggedCode { .. } | WalkEntry::AtLoggedPosition(_) => {
                    match self.push_logged(entry, is_innermost, known, process) {
                        Some(()) => {}
                        // The innermost frame may be half made.
                        None if is_innermost => self.lacks_innermost = true,
                        None => return None,
                    }
                    is_innermost = false;
                }
            }
        }
        Some(())
    }

    fn push_logged(
        &mut self,
        entry: WalkEntry,
        is_innermost: bool,
        known: &mut KnownCode,
        process: &dyn WalkedProcess,
    ) -> Option<()> {
        let (code, offset) = match entry {
            WalkEntry::InLoggedCode { start, offset } => {
                (known.logged_at(start, process).filter(|code| code.start == start)?, offset)
            }
            WalkEntry::AtLoggedPosition(position) => {
                // The end of one function's bytecode may be the start of the next function's. A caller is past its first
                // instruction, while the innermost frame may not have begun.
                let is_past_call = self.style?.position_is_next && !is_innermost;
                let code = known.logged_at(position.checked_sub(is_past_call.into())?, process)?;
                let offset = (position - code.start) as u32;
                (code, offset)
            }
            _ => return None,
        };
        let offset = Some(offset).filter(|&offset| offset <= code.size);
        self.push(code, offset);
        Some(())
    }

    fn push(&mut self, code: PlacedFunction, offset: Option<u32>) {
        self.frames.push(WalkedFrame { code, offset, is_compiled: false, is_suspended: false });
    }

    /// The frames of one run.
    pub(super) fn frames_of(&self, run: usize) -> std::ops::Range<usize> {
        self.runs[run].start..self.runs.get(run + 1).map_or(self.frames.len(), |next| next.start)
    }

    /// Takes the innermost frame out.
    pub(super) fn remove_innermost(&mut self) {
        self.frames.remove(0);
        for run in &mut self.runs {
            run.start = run.start.saturating_sub(1);
        }
    }

    /// The frames as a stack has them.
    pub(super) fn locations(&self) -> Vec<Rc<Location>> {
        let style = self.style.unwrap_or_default();
        let locate = |frame: &WalkedFrame| {
            let line = frame.offset.map_or(0, |offset| frame.line_at(offset, style));
            let function = &frame.code.function;
            if frame.is_compiled { function.compiled_at(line) } else { function.interpreted_at(line) }
        };
        self.frames.iter().map(locate).collect()
    }
}
