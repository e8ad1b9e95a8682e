//! Follows the coroutines of a suspended task. Each has the object that it awaits on top of its stack of values.

use super::heap::{Heap, ObjectKind};
use super::task::PyTask;
use crate::chain::{Link, TAG_BITS};

/// No real chain has more delegates in a row.
const MOST_DELEGATES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    NotBegun,
    Suspended,
    Running,
    Finished,
}

/// A coroutine, or a generator of either kind.
pub(super) struct Coroutine {
    address: u64,
    kind: ObjectKind,
    pub(super) frame: u64,
    pub(super) progress: Progress,
}

/// What a task or a coroutine awaits.
pub(super) enum Awaited {
    Coroutine(Coroutine),
    Future(u64),
    /// An object whose insides we do not know, such as a coroutine that Cython has compiled.
    Opaque,
}

impl Awaited {
    pub(super) fn read(heap: &mut Heap<'_>, mut object: u64) -> Option<Self> {
        for _ in 0..MOST_DELEGATES {
            match heap.kind_of(object)? {
                ObjectKind::Delegate => object = heap.field(object, 0)?,
                ObjectKind::FutureIterator => return Some(Self::Future(heap.field(object, 0)?)),
                kind @ (ObjectKind::Coroutine | ObjectKind::Generator) => {
                    return Some(Self::Coroutine(Coroutine::read(heap, object, kind)?));
                }
                _ => return Some(Self::Opaque),
            }
        }
        None
    }
}

/// Appends the frames of a task that is not running, innermost first. Returns `None` if they fail a check, or if `links`
/// would have to grow.
pub(super) fn append_frames(heap: &mut Heap<'_>, task: &PyTask, links: &mut Vec<Link>) -> Option<()> {
    let first = links.len();
    let mut awaited = Awaited::read(heap, task.coroutine)?;
    while let Awaited::Coroutine(coroutine) = &awaited {
        let is_outermost = links.len() == first;
        let may_be_here = match coroutine.progress {
            Progress::Suspended => true,
            Progress::NotBegun => is_outermost,
            Progress::Running | Progress::Finished => false,
        };
        if !may_be_here || links.len() == links.capacity() {
            return None;
        }
        let link = coroutine.link(heap)?;
        links.push(link);
        if !coroutine.awaits(heap, &link)? {
            break;
        }
        let object = coroutine.top_of_stack(heap)?;
        awaited = Awaited::read(heap, object)?;
    }
    if matches!(awaited, Awaited::Future(future) if future != task.waiter) {
        return None;
    }
    links[first..].reverse();
    Some(())
}

impl Coroutine {
    fn read(heap: &mut Heap<'_>, address: u64, kind: ObjectKind) -> Option<Self> {
        let offsets = heap.layout.generator;
        let frame = match heap.layout.minor {
            ..=10 => heap.word(address, offsets.frame)?,
            _ => address.checked_add(offsets.frame)?,
        };
        let mut coroutine = Self { address, kind, frame, progress: Progress::Finished };
        if frame != 0 {
            coroutine.progress = coroutine.read_progress(heap)?;
        }
        Some(coroutine)
    }

    fn state(&self, heap: &mut Heap<'_>) -> Option<i8> {
        let owner = if heap.layout.minor == 10 { self.frame } else { self.address };
        Some(heap.byte(owner, heap.layout.generator.state)?.cast_signed())
    }

    fn read_progress(&self, heap: &mut Heap<'_>) -> Option<Progress> {
        let layout = heap.layout;
        let state = self.state(heap)?;
        Some(if state > layout.generator.executing {
            Progress::Finished
        } else if state == layout.generator.executing {
            Progress::Running
        } else if layout.minor == 9 {
            let has_begun = heap.int(self.frame, layout.frame.instruction)? >= 0;
            if has_begun { Progress::Suspended } else { Progress::NotBegun }
        } else if state == layout.generator.created {
            Progress::NotBegun
        } else {
            Progress::Suspended
        })
    }

    fn link(&self, heap: &mut Heap<'_>) -> Option<Link> {
        let layout = heap.layout;
        let link = Link::of_frame(layout, self.frame, heap.memory.fields(self.frame, layout.frame.size)?)?;
        heap.note(link.code);
        heap.note(link.instruction);
        Some(link)
    }

    /// Whether it has passed control to another object.
    fn awaits(&self, heap: &mut Heap<'_>, link: &Link) -> Option<bool> {
        const YIELD_FROM: u8 = 72;
        /// The least argument of a `RESUME` that follows a `yield from` or an `await`.
        const AFTER_YIELD_FROM: u8 = 2;
        let layout = heap.layout;
        if self.progress != Progress::Suspended || self.kind == ObjectKind::Coroutine {
            return Some(self.progress == Progress::Suspended);
        }
        // An instruction has two bytes: the operation and its argument. Up to 3.12 only the next instruction tells.
        Some(match layout.minor {
            ..=10 => {
                let bytecode = heap.word(link.code, layout.generator.bytecode)?;
                heap.byte(bytecode, layout.object.bytes + link.instruction + 2)? == YIELD_FROM
            }
            11 | 12 => heap.byte(link.instruction, 3)? >= AFTER_YIELD_FROM,
            // The state of a plain `yield` comes right after that of a new generator.
            _ => self.state(heap)? > layout.generator.created + 1,
        })
    }

    fn top_of_stack(&self, heap: &mut Heap<'_>) -> Option<u64> {
        let layout = heap.layout;
        let offsets = layout.generator;
        let depth = |heap: &mut Heap<'_>| u64::try_from(heap.int(self.frame, offsets.top)?).ok();
        let end_of_stack = match layout.minor {
            10 => heap.word(self.frame, offsets.stack)?.checked_add(8 * depth(heap)?)?,
            11..=13 => self.frame.checked_add(layout.frame.locals + 8 * depth(heap)?)?,
            _ => heap.word(self.frame, offsets.top)?,
        };
        // From 3.15 on, an index for the iterator lies above it.
        let distance = if layout.minor >= 15 { 16 } else { 8 };
        Some(heap.word(end_of_stack.checked_sub(distance)?, 0)? & !TAG_BITS)
    }
}
