//! Follows the frames of one thread state, from the innermost on.
//!
//! A thread may be stopped between any two instructions, so a chain can be half made or stale. Whatever fails a
//! check here or in `code` is dropped whole.

use jitperf_sampler::{MOST_ENTRIES, MemoryReader, SendMessage, WalkEntry};

use crate::Cpython;
use crate::code::Codes;
use crate::layout::Layout;

/// From 3.12 on, a frame with this owner or a later one only marks a call of the evaluation loop.
const FIRST_ENTRY_OWNER: u8 = 3;
const LAST_OWNER: u8 = 4;
/// References may be tagged in these bits.
pub(crate) const TAG: u64 = 3;

/// An entry, and for a frame what it is made from.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    /// `None` for a frame that is not to be shown, or not yet named.
    pub(crate) entry: Option<WalkEntry>,
    /// 0 for an anchor.
    pub(crate) code: u64,
    /// From 3.11 on an address. Before, an offset.
    pub(crate) instruction: u64,
    pub(crate) copy: i32,
}

pub(crate) struct Chain {
    pub(crate) links: Vec<Link>,
    /// Whether it went on beyond the links that there is room for.
    pub(crate) is_cut: bool,
    /// The address of the last frame.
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

    /// Appends the frames that a thread state leads to, and names them.
    pub(crate) fn follow(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        start: u64,
        codes: &mut Codes,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let (layout, known) = (&python.layout, self.links.len());
        if !matches!(layout.minor, 11 | 12) {
            self.frames(layout, memory, start, 0)?;
            return codes.name(python, memory, &mut self.links[known..], send);
        }
        let mut attempt = |memory: &mut MemoryReader, c_frame| {
            self.truncate(known);
            self.c_frames(layout, memory, c_frame)?;
            codes.name(python, memory, &mut self.links[known..], send)
        };
        // The loop publishes its C frame before it fills it in. Until then, the caller's is the current one.
        attempt(memory, start).or_else(|| {
            let outer = c_frame(layout, memory, start)?.1;
            attempt(memory, outer)
        })
    }

    /// Each C frame's frames must lead to those of the one before.
    fn c_frames(&mut self, layout: &Layout, memory: &mut MemoryReader, mut address: u64) -> Option<()> {
        let (mut current, mut outer) = c_frame(layout, memory, address)?;
        for _ in 0..MOST_ENTRIES {
            if outer == 0 || self.is_cut {
                return (current == 0 || self.is_cut).then_some(());
            }
            let next = c_frame(layout, memory, outer)?;
            if current != next.0 {
                self.frames(layout, memory, current, next.0)?;
                self.anchor(address);
            }
            (address, (current, outer)) = (outer, next);
        }
        None
    }

    /// Appends the frames from `address` on, which must come to `end`.
    fn frames(
        &mut self,
        layout: &Layout,
        memory: &mut MemoryReader,
        mut address: u64,
        end: u64,
    ) -> Option<()> {
        let (frame, mut landmark, mut is_open) = (&layout.frame, 0, false);
        for step in 0..2 * MOST_ENTRIES {
            if address == end || self.is_cut {
                return (self.is_cut || !is_open || layout.minor < 12).then_some(());
            } else if address == landmark || address == 0 {
                return None;
            } else if step.is_power_of_two() {
                // Brent's way to find a cycle.
                landmark = address;
            }
            let fields = memory.fields(address, frame.size)?;
            let owner = if layout.minor >= 12 { fields.byte(frame.owner) } else { 0 };
            is_open = owner < FIRST_ENTRY_OWNER;
            if is_open {
                let instruction = match layout.minor {
                    9 => fields.int(frame.instruction).max(0) as u64,
                    10 => 2 * fields.int(frame.instruction).max(0) as u64,
                    _ => fields.word(frame.instruction),
                };
                let code = Some(fields.word(frame.code) & !TAG).filter(|&code| code != 0)?;
                let copy = if frame.copy == 0 { 0 } else { fields.int(frame.copy) };
                self.push(Link { entry: None, code, instruction, copy });
                self.outermost = address;
            } else if owner <= LAST_OWNER {
                self.anchor(address);
            } else {
                return None;
            }
            address = fields.word(frame.previous);
        }
        None
    }

    /// Says where on the C stack the frames since the last anchor run.
    fn anchor(&mut self, address: u64) {
        if self.links.last().is_some_and(|link| link.code != 0) {
            self.push(Link { entry: Some(WalkEntry::Anchor(address)), code: 0, instruction: 0, copy: 0 });
        }
    }

    fn push(&mut self, link: Link) {
        if self.links.len() < MOST_ENTRIES { self.links.push(link) } else { self.is_cut = true }
    }
}

/// Its current frame, and the C frame before it.
fn c_frame(layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<(u64, u64)> {
    let fields = memory.fields(address, layout.c_frame.previous as usize + 8)?;
    Some((fields.word(layout.c_frame.current), fields.word(layout.c_frame.previous)))
}
