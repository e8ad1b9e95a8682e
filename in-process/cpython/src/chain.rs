//! Follows the frames of one thread state, from the innermost on.
//!
//! A thread may be stopped between any two instructions, so a chain can be half made or stale. A chain that fails a
//! check here or in `code` is dropped whole.

use jitperf_sampler::{Fields, MOST_ENTRIES, MemoryReader, SendMessage, WalkEntry};

use crate::Cpython;
use crate::code::CodeObjects;
use crate::layout::Layout;

/// From 3.12 on, a frame whose `owner` is in this range is an entry frame: it runs no code, and only marks a call of
/// the evaluation loop. Frames with a lower `owner` run code.
const FIRST_ENTRY_OWNER: u8 = 3;
const LAST_ENTRY_OWNER: u8 = 4;
/// A reference to an object may have a tag in these bits.
pub(crate) const TAG_BITS: u64 = 3;

/// A frame or an anchor of the chain.
#[derive(Clone, Copy, Default)]
pub(crate) struct Link {
    /// What goes into the walk. It is `None` for a frame that is not yet named, or is not to be shown.
    pub(crate) entry: Option<WalkEntry>,
    /// The address of the frame's code object, or 0 for an anchor.
    pub(crate) code: u64,
    /// The frame's current instruction: an address from 3.11 on, and before that an offset.
    pub(crate) instruction: u64,
    /// Which thread's copy of the bytecode the frame runs, or 0 for the original.
    pub(crate) bytecode_copy: i32,
    /// The address of the frame.
    pub(crate) frame: u64,
    /// It is known once the frame is named.
    pub(crate) is_coroutine: bool,
}

impl Link {
    /// Returns `None` if the frame has no code object.
    pub(crate) fn of_frame(layout: &Layout, address: u64, fields: Fields<'_>) -> Option<Self> {
        let frame = &layout.frame;
        let code = fields.word(frame.code) & !TAG_BITS;
        if code == 0 {
            return None;
        }
        // `f_lasti` counts bytes in 3.9 and instructions in 3.10. It is -1 in a frame that has not begun.
        let instruction = match layout.minor {
            9 => fields.int(frame.instruction).max(0) as u64,
            10 => 2 * fields.int(frame.instruction).max(0) as u64,
            _ => fields.word(frame.instruction),
        };
        let bytecode_copy = if frame.copy == 0 { 0 } else { fields.int(frame.copy) };
        Some(Self { code, instruction, bytecode_copy, frame: address, ..Self::default() })
    }

    /// A link that is no frame.
    pub(crate) fn of_entry(entry: WalkEntry) -> Self {
        Self { entry: Some(entry), ..Self::default() }
    }

    pub(crate) fn is_frame(&self) -> bool {
        self.code != 0
    }
}

/// The frames of one walk, innermost first.
pub(crate) struct Chain {
    pub(crate) links: Vec<Link>,
    /// Whether the thread has more frames than there is room for.
    pub(crate) is_cut: bool,
    /// The address of the last frame that was read.
    pub(crate) outermost: u64,
}

impl Chain {
    pub(crate) fn new() -> Self {
        Self { links: Vec::with_capacity(MOST_ENTRIES), is_cut: false, outermost: 0 }
    }

    pub(crate) fn truncate(&mut self, length: usize) {
        self.links.truncate(length);
        self.is_cut = false;
    }

    /// Appends and names the frames from `start` on, which is the `frame` field of a thread state.
    pub(crate) fn follow(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        start: u64,
        codes: &mut CodeObjects,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let layout = &python.layout;
        let first_new = self.links.len();
        let has_c_frames = matches!(layout.minor, 11 | 12);
        if !has_c_frames {
            self.append_frames(layout, memory, start, 0)?;
            return codes.name_frames(python, memory, &mut self.links[first_new..], send);
        }
        let mut follow_from = |memory: &mut MemoryReader, c_frame| {
            self.truncate(first_new);
            self.append_c_frames(layout, memory, c_frame)?;
            codes.name_frames(python, memory, &mut self.links[first_new..], send)
        };
        if follow_from(memory, start).is_some() {
            return Some(());
        }
        // The evaluation loop publishes its C frame before filling it in. Until then, its caller's C frame counts.
        let callers = CFrame::read(layout, memory, start)?.previous;
        follow_from(memory, callers)
    }

    /// Appends the frames of each C frame from `address` on. They must lead to the frames of the next outer C frame.
    fn append_c_frames(&mut self, layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<()> {
        let mut inner = CFrame::read(layout, memory, address)?;
        for _ in 0..MOST_ENTRIES {
            if self.is_cut {
                return Some(());
            }
            if inner.previous == 0 {
                // This is the thread state's own root, which runs no frame.
                return (inner.current_frame == 0).then_some(());
            }
            let outer = CFrame::read(layout, memory, inner.previous)?;
            if inner.current_frame != outer.current_frame {
                self.append_frames(layout, memory, inner.current_frame, outer.current_frame)?;
                self.append_anchor(inner.address);
            }
            inner = outer;
        }
        None
    }

    /// Appends the frames from `address` on. They must lead to the address `end`.
    fn append_frames(
        &mut self,
        layout: &Layout,
        memory: &mut MemoryReader,
        mut address: u64,
        end: u64,
    ) -> Option<()> {
        let has_entry_frames = layout.minor >= 12;
        let mut needs_entry_frame = false;
        // Brent's algorithm: in a cycle, the chain comes back to the frame that was noted at some power of two.
        let mut noted_address = 0;
        for step in 0..2 * MOST_ENTRIES {
            if self.is_cut {
                return Some(());
            }
            if address == end {
                return (!needs_entry_frame).then_some(());
            }
            if address == noted_address || address == 0 {
                return None;
            }
            if step.is_power_of_two() {
                noted_address = address;
            }
            let fields = memory.fields(address, layout.frame.size)?;
            let owner = if has_entry_frames { fields.byte(layout.frame.owner) } else { 0 };
            match owner {
                ..FIRST_ENTRY_OWNER => {
                    self.push(Link::of_frame(layout, address, fields)?);
                    self.outermost = address;
                    needs_entry_frame = has_entry_frames;
                }
                FIRST_ENTRY_OWNER..=LAST_ENTRY_OWNER => {
                    self.append_anchor(address);
                    needs_entry_frame = false;
                }
                _ => return None,
            }
            address = fields.word(layout.frame.previous);
        }
        None
    }

    /// Notes where on the C stack the frames since the last anchor run, if there are such frames.
    fn append_anchor(&mut self, address: u64) {
        if self.links.last().is_some_and(Link::is_frame) {
            self.push(Link::of_entry(WalkEntry::Anchor(address)));
        }
    }

    fn push(&mut self, link: Link) {
        if self.links.len() < MOST_ENTRIES {
            self.links.push(link);
        } else {
            self.is_cut = true;
        }
    }
}

/// A `_PyCFrame`, which stands for one call of the evaluation loop in 3.11 and 3.12.
struct CFrame {
    address: u64,
    /// The innermost frame that this call runs.
    current_frame: u64,
    /// The C frame of the next outer call.
    previous: u64,
}

impl CFrame {
    fn read(layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<Self> {
        let offsets = layout.c_frame;
        let fields = memory.fields(address, offsets.previous as usize + 8)?;
        Some(Self {
            address,
            current_frame: fields.word(offsets.current),
            previous: fields.word(offsets.previous),
        })
    }
}
