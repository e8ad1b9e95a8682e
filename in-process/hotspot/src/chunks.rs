//! Copies the frozen frames of the virtual thread that a carrier runs.
//!
//! A virtual thread that yields moves its frames to objects of the class `StackChunk`. When it resumes, only the
//! innermost frames go back to the stack. The others follow as it returns to them.
//!
//! The copy is a list of words. For each chunk, innermost first, it has the number of words and then those words.

use std::iter;

use jitperf_sampler::{AddressSpace, MOST_ENTRIES};

use crate::{Class, Classes, Heap, JavaThread, Object, ReadValues, Tables, Threads};

/// A chunk's copy starts so many words below its innermost frame. Those hold that frame's frame pointer and address.
pub const LINK_WORDS: usize = 2;
/// Bounds the walk of the list of chunks.
const MOST_CHUNKS: usize = 256;
/// The flags of a chunk that say only what kinds of frames it has, and what the collector has done with it. A higher
/// flag is set while the JVM takes a thread off its carrier, when the same frames are in the chunk and on the stack.
const HARMLESS_FLAGS: u8 = 0x1f;

/// The way from a carrier to the frames. The numbers are the offsets of fields.
pub struct Continuations {
    pub(crate) threads: Threads,
    heap: Heap,
    /// In a `Thread`.
    continuation: u64,
    /// In a `Continuation`, its innermost chunk.
    tail: u64,
    chunk_class: Class,
    parent: u64,
    flags: u64,
    /// The index of the innermost frame's first word.
    stack_pointer: u64,
    end: ChunkEnd,
    first_word: u64,
}

/// The fields that tell the index at which the outermost frame ends.
enum ChunkEnd {
    Bottom(u64),
    /// JDK 21 has the number of all words, and the number of the last ones that are the outermost frame's arguments.
    BeforeArguments {
        size: u64,
        arguments: u64,
    },
}

/// The words of a copy. It has room for as many as a walk can carry.
pub(crate) struct FrozenCopy(Vec<[u8; 8]>);

impl Default for FrozenCopy {
    fn default() -> Self {
        Self(Vec::with_capacity(MOST_ENTRIES))
    }
}

impl FrozenCopy {
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|&word| u64::from_ne_bytes(word))
    }

    /// Adds the `count` words at `address`, or as many as fit.
    fn add_chunk(&mut self, space: &AddressSpace, address: u64, count: usize) -> Option<()> {
        let start = self.0.len() + 1;
        let Some(room) = MOST_ENTRIES.checked_sub(start) else { return Some(()) };
        self.0.push((count as u64).to_ne_bytes());
        self.0.resize(start + count.min(room), [0; 8]);
        space.read([(address, self.0[start..].as_flattened_mut())])
    }
}

/// Splits a copy into its chunks. Each comes with the number of words that it had, of which the last may lack some.
pub fn split_chunks(mut words: &[u64]) -> impl Iterator<Item = (&[u64], usize)> {
    iter::from_fn(move || {
        let count = usize::try_from(*words.split_off_first()?).ok()?;
        Some((words.split_off(..count.min(words.len()))?, count))
    })
}

impl Continuations {
    /// `None` if the JVM has not used virtual threads so far, or if its collector moves objects while the program runs.
    pub fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        let classes = Classes::new(tables)?;
        // The profiler knows the layout of frozen frames only for this CPU.
        if !cfg!(target_arch = "x86_64")
            || !classes.is_initialised(space, classes.core_class(space, "java/lang/VirtualThread")?)
        {
            return None;
        }
        let thread_class = classes.core_class(space, "java/lang/Thread")?;
        let continuation_class = classes.core_class(space, "jdk/internal/vm/Continuation")?;
        let chunk_class = classes.core_class(space, "jdk/internal/vm/StackChunk")?;
        let of_chunk = |name| classes.field_offset(space, chunk_class, name);
        let end = match of_chunk("bottom") {
            Some(offset) => ChunkEnd::Bottom(offset),
            None => ChunkEnd::BeforeArguments { size: of_chunk("size")?, arguments: of_chunk("argsize")? },
        };
        Some(Self {
            threads: Threads::new(tables)?,
            heap: Heap::new(space, tables).filter(Heap::moves_only_in_pauses)?,
            continuation: classes.field_offset(space, thread_class, "cont")?,
            tail: classes.field_offset(space, continuation_class, "tail")?,
            chunk_class,
            parent: of_chunk("parent")?,
            flags: of_chunk("flags")?,
            stack_pointer: of_chunk("sp")?,
            end,
            first_word: classes.instance_size(space, chunk_class)?,
        })
    }

    /// The carrier must stand still. After a failure, `copy` holds nothing of use.
    pub(crate) fn copy_frames(
        &self,
        space: &AddressSpace,
        carrier: JavaThread,
        copy: &mut FrozenCopy,
    ) -> Option<()> {
        // A thread in native code does not hold a collection up.
        self.heap.while_still(space, || self.copy_chunks(space, carrier, copy))
    }

    fn copy_chunks(&self, space: &AddressSpace, carrier: JavaThread, copy: &mut FrozenCopy) -> Option<()> {
        let heap = &self.heap;
        let carrier = self.threads.platform_object(space, heap, carrier)?;
        let continuation = heap.field(space, carrier, self.continuation)?;
        let tail = heap.field(space, continuation, self.tail);
        for chunk in iter::successors(tail, |&chunk| heap.field(space, chunk, self.parent)).take(MOST_CHUNKS)
        {
            let [flags] = space.bytes(chunk.0, self.flags)?;
            if heap.class_of(space, chunk)? != self.chunk_class || flags & !HARMLESS_FLAGS != 0 {
                return None;
            }
            let top = space.int(chunk.0, self.stack_pointer)?;
            let end = self.end.read(space, chunk)?;
            if top < end {
                let start = top.checked_sub(LINK_WORDS as u32)?;
                let address = chunk.0.checked_add(self.first_word + u64::from(start) * 8)?;
                copy.add_chunk(space, address, (end - start) as usize)?;
            }
        }
        Some(())
    }
}

impl ChunkEnd {
    fn read(&self, space: &AddressSpace, chunk: Object) -> Option<u32> {
        match *self {
            Self::Bottom(offset) => space.int(chunk.0, offset),
            Self::BeforeArguments { size, arguments } => {
                space.int(chunk.0, size)?.checked_sub(space.int(chunk.0, arguments)?)
            }
        }
    }
}

#[test]
fn the_last_chunk_of_a_copy_may_be_cut() {
    let chunks = Vec::from_iter(split_chunks(&[2, 10, 11, 3, 20]));
    assert_eq!(chunks, [(&[10, 11][..], 2), (&[20][..], 3)]);
}
