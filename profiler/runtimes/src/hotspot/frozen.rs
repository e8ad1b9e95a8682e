//! Unwinds a walker's copy of a virtual thread's frozen frames, on x86-64.
//!
//! A frozen frame has the layout that it had on the stack. But where an interpreted frame had an address of the stack, it
//! has a distance in words, so that the collector can move it. All positions here are indices into one chunk's words.

use std::rc::Rc;

use jitperf_engine::{Location, ProcessAt};
use jitperf_hotspot::{LINK_WORDS, split_chunks};
use jitperf_unwind::Arch;

use super::methods::Methods;
use super::registers::METHOD_SLOT;
use super::roles::is_interpreter;

/// Where an interpreted frame has its parts, in words below its frame pointer.
const CALLERS_STACK_POINTER_SLOT: usize = 1;
const LOCALS_SLOT: usize = 7;
const BYTECODE_SLOT: usize = 8;

pub(super) struct FrozenFrames<'a, 'p> {
    pub(super) arch: &'a Arch,
    pub(super) methods: &'a mut Methods,
    pub(super) process: &'a mut ProcessAt<'p>,
}

struct Chunk<'a> {
    /// The last words may be missing.
    words: &'a [u64],
    end: usize,
}

/// Where a frame starts.
#[derive(Clone, Copy)]
struct FrameStart {
    /// The two words below this have the frame's frame pointer and its address.
    link: usize,
    /// The frame's own stack pointer. It is higher than `link` if an interpreted callee has made room for its locals.
    stack_pointer: usize,
}

struct DecodedFrame {
    location: Rc<Location>,
    /// `None` for the chunk's outermost frame.
    caller: Option<FrameStart>,
}

impl FrozenFrames<'_, '_> {
    /// The frames, innermost first, up to the first that fails a check.
    pub(super) fn decode(&mut self, copy: &[u64]) -> Vec<Rc<Location>> {
        let mut frames = Vec::new();
        for (words, end) in split_chunks(copy) {
            if self.decode_chunk(&Chunk { words, end }, &mut frames).is_none() {
                break;
            }
        }
        frames
    }

    fn decode_chunk(&mut self, chunk: &Chunk<'_>, frames: &mut Vec<Rc<Location>>) -> Option<()> {
        let mut start = FrameStart { link: LINK_WORDS, stack_pointer: LINK_WORDS };
        loop {
            let return_address = chunk.below(start.link, 1)?;
            let code = self.process.locate(return_address.checked_sub(1)?);
            if code.is_unlogged() {
                // With this frame in its stack, the sample waits for the code's name, and is then unwound again.
                frames.push(code);
                return None;
            }
            let frame = if is_interpreter(&code) {
                self.interpreted_frame(chunk, start)?
            } else {
                self.compiled_frame(chunk, start, code)?
            };
            frames.push(frame.location);
            match frame.caller {
                Some(caller) if caller.link > start.link => start = caller,
                Some(_) => return None,
                None => return Some(()),
            }
        }
    }

    fn interpreted_frame(&mut self, chunk: &Chunk<'_>, start: FrameStart) -> Option<DecodedFrame> {
        let saved_at = start.link - LINK_WORDS;
        let frame_pointer = moved(saved_at, chunk.below(start.link, LINK_WORDS)?)?;
        let slot = |slot| chunk.below(frame_pointer, slot);
        let method = self.methods.at(self.process, slot(METHOD_SLOT as usize)?)?;
        let location = self.methods.frame(self.process, &method, [slot(BYTECODE_SLOT), None]);

        // The first local is the frame's highest word.
        let first_local = moved(frame_pointer, slot(LOCALS_SLOT)?)?;
        if first_local >= chunk.end.checked_sub(1)? {
            return Some(DecodedFrame { location, caller: None });
        }
        let stack_pointer = moved(frame_pointer, slot(CALLERS_STACK_POINTER_SLOT)?)?;
        Some(DecodedFrame {
            location,
            caller: Some(FrameStart { link: frame_pointer + LINK_WORDS, stack_pointer }),
        })
    }

    fn compiled_frame(
        &self,
        chunk: &Chunk<'_>,
        start: FrameStart,
        code: Rc<Location>,
    ) -> Option<DecodedFrame> {
        if !code.is_generated() {
            return None;
        }
        let size = usize::try_from(code.frame_size_at_call(self.arch)? / 8).ok()?;
        let end = start.stack_pointer.checked_add(size)?;
        let has_caller = end < chunk.end.saturating_sub(LINK_WORDS);
        let caller = has_caller.then_some(FrameStart { link: end, stack_pointer: end });
        Some(DecodedFrame { location: code, caller })
    }
}

impl Chunk<'_> {
    fn below(&self, position: usize, words: usize) -> Option<u64> {
        self.words.get(position.checked_sub(words)?).copied()
    }
}

/// The position at a signed distance from another.
fn moved(position: usize, distance: u64) -> Option<usize> {
    position.checked_add_signed(isize::try_from(distance.cast_signed()).ok()?)
}
