//! Checks code objects, gives each an id, and describes it to the engine at first sight.

use std::hash::BuildHasher;

use jitperf_sampler::{
    CodeHeader, EPOCH, Fields, MOST_PIECES, MemoryReader, MessageBuilder, PAGE_SIZE, SendMessage, WalkEntry,
};
use rustc_hash::FxBuildHasher;

use crate::Cpython;
use crate::chain::Link;
use crate::layout::Layout;
use crate::text::PyStr;

/// No version's `PyCodeObject` is larger than this.
const LARGEST_HEADER: usize = 256;
/// So many bytes hold the header of a `str` and its first characters.
const NAME_START: usize = 128;
const REMEMBERED_IDS: usize = 1 << 14;
/// `CO_COROUTINE`, `CO_ITERABLE_COROUTINE` and `CO_ASYNC_GENERATOR`.
const COROUTINE_FLAGS: i32 = 0x80 | 0x100 | 0x200;

/// Names frames by their code objects.
pub(crate) struct CodeObjects {
    /// A part of every id. When it changes, all code objects get new ids and are described again.
    salt: u64,
    /// The ids whose descriptions have been sent, in a hash table in which one id may displace another.
    described: Vec<u64>,
    /// Copies of the code objects of the current batch.
    headers: Vec<[u8; LARGEST_HEADER]>,
    /// Copies of the starts of their names. These are read only where code objects have no `co_version`.
    names: Vec<[u8; NAME_START]>,
    /// The walker makes its other messages in this buffer too.
    pub(crate) message: MessageBuilder,
}

/// A run of links whose code objects are few enough to be read in one system call.
struct CodeBatch {
    link_count: usize,
    addresses: [u64; MOST_PIECES],
    address_count: usize,
}

impl CodeBatch {
    /// The longest batch at the start of `links`.
    fn first_of(links: &[Link]) -> Self {
        let mut batch = Self { link_count: 0, addresses: [0; _], address_count: 0 };
        for link in links {
            if link.is_frame() && !batch.addresses().contains(&link.code) {
                if batch.address_count == MOST_PIECES {
                    break;
                }
                batch.addresses[batch.address_count] = link.code;
                batch.address_count += 1;
            }
            batch.link_count += 1;
        }
        batch
    }

    /// The address of each code object, once.
    fn addresses(&self) -> &[u64] {
        &self.addresses[..self.address_count]
    }
}

/// A code object that has passed its checks.
#[derive(Clone, Copy, Default)]
struct CheckedCode {
    /// `None` for code that tracebacks do not show.
    id: Option<u64>,
    /// From 3.11 on, the size of the bytecode in bytes.
    bytecode_size: u64,
    /// The address of the array of the threads' copies of the bytecode, in a free-threaded build.
    bytecode_copies: u64,
    is_coroutine: bool,
}

/// What a code object's description is made from. The first three are addresses of objects.
#[derive(Clone, Copy, Hash)]
struct CodeParts {
    name: u64,
    file: u64,
    line_table: u64,
    first_line: i32,
}

impl CodeObjects {
    pub(crate) fn new() -> Self {
        Self {
            salt: 0,
            described: vec![0; REMEMBERED_IDS],
            headers: vec![[0; _]; MOST_PIECES],
            names: vec![[0; _]; MOST_PIECES],
            message: MessageBuilder::default(),
        }
    }

    /// Makes the ids that follow particular to this process, to its program, and to the [`EPOCH`] of `time`.
    pub(crate) fn begin_walk(&mut self, python: &Cpython, pid: u32, time: u64) {
        self.salt = FxBuildHasher.hash_one((pid, python.found_at, time / EPOCH));
    }

    /// Sets the entry of each frame among `links`, and sends a description of each code object that is new.
    pub(crate) fn name_frames(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        mut links: &mut [Link],
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        while !links.is_empty() {
            let batch = CodeBatch::first_of(links);
            let addresses = batch.addresses();
            self.read_batch(&python.layout, memory, addresses)?;
            let mut checked = [CheckedCode::default(); MOST_PIECES];
            for (index, &address) in addresses.iter().enumerate() {
                checked[index] = self.check(python, memory, index, address, send)?;
            }
            for link in links.split_off_mut(..batch.link_count)?.iter_mut().filter(|link| link.is_frame()) {
                let code = checked[addresses.iter().position(|&address| address == link.code)?];
                link.is_coroutine = code.is_coroutine;
                if let Some(id) = code.id {
                    let offset = instruction_offset(&python.layout, memory, link, code)?;
                    link.entry = Some(WalkEntry::Frame { code: id, offset });
                }
            }
        }
        Some(())
    }

    /// The entry for a label, which is described if it is new. `name` has code points of `width` bytes each.
    pub(crate) fn label(
        &mut self,
        kind: &str,
        width: u8,
        name: &[u8],
        send: &mut SendMessage<'_>,
    ) -> Option<Link> {
        let id = FxBuildHasher.hash_one((self.salt, kind, width, name));
        let slot = id as usize % REMEMBERED_IDS;
        if self.described[slot] != id {
            send(self.message.label(id, kind, width, name))?;
            self.described[slot] = id;
        }
        Some(Link::of_entry(WalkEntry::Frame { code: id, offset: 0 }))
    }

    /// Fills `headers`, and `names` if they are needed.
    fn read_batch(&mut self, layout: &Layout, memory: &MemoryReader, addresses: &[u64]) -> Option<()> {
        let headers = self.headers.iter_mut().map(|header| &mut header[..layout.code.size]);
        memory.read_many(addresses.iter().copied().zip(headers))?;
        if has_versions(layout) {
            return Some(());
        }
        let names = self.headers[..addresses.len()].iter().zip(&mut self.names).map(|(header, name)| {
            let address = Fields(header).word(layout.code.name);
            // A short name may end just before a page that is not mapped.
            let rest_of_page = PAGE_SIZE - address as usize % PAGE_SIZE;
            name.fill(0);
            (address, &mut name[..NAME_START.min(rest_of_page)])
        });
        memory.read_many(names)
    }

    /// Checks the code object that has this `index` in the batch and lies at `address`. Describes it if it is new.
    fn check(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        index: usize,
        address: u64,
        send: &mut SendMessage<'_>,
    ) -> Option<CheckedCode> {
        let layout = &python.layout;
        let header = Fields(&self.headers[index]);
        if header.word(layout.object.class) != python.code_type {
            return None;
        }
        let instruction_count = header.word(layout.object.length);
        // Tracebacks omit code without a traceable instruction, such as the code that checks the result of `__init__`.
        if layout.minor >= 13 && header.int(layout.code.first_traceable) as u64 >= instruction_count {
            return Some(CheckedCode::default());
        }
        let bytecode_copies = header.word(layout.code.copies);
        let is_coroutine = header.int(layout.code.flags) & COROUTINE_FLAGS != 0;
        let parts = CodeParts {
            name: header.word(layout.code.name),
            file: header.word(layout.code.file),
            line_table: header.word(layout.code.lines),
            first_line: header.int(layout.code.first_line),
        };
        let id = FxBuildHasher.hash_one((self.salt, address, parts, self.fingerprint(layout, index)));
        let slot = id as usize % REMEMBERED_IDS;
        if self.described[slot] != id {
            send(self.describe(layout, memory, id, parts)?)?;
            self.described[slot] = id;
        }
        Some(CheckedCode {
            id: Some(id),
            bytecode_size: instruction_count.wrapping_mul(2),
            bytecode_copies,
            is_coroutine,
        })
    }

    /// Tells a code object of the batch from a dead one. Addresses alone do not: a new object often takes a dead
    /// object's address, and so do its parts.
    fn fingerprint(&self, layout: &Layout, index: usize) -> u64 {
        if has_versions(layout) {
            return Fields(&self.headers[index]).int(layout.code.version) as u64;
        }
        let name = &self.names[index];
        let characters = &name[layout.text.ascii as usize..];
        let length = Fields(name).word(layout.object.length).min(characters.len() as u64);
        FxBuildHasher.hash_one(&characters[..length as usize])
    }

    /// Makes the message that describes a code object.
    fn describe(
        &mut self,
        layout: &Layout,
        memory: &mut MemoryReader,
        id: u64,
        parts: CodeParts,
    ) -> Option<&[u8]> {
        // The minor version is what `Lines` needs to know of the line table's format.
        let header = CodeHeader {
            id,
            runtime: crate::ID,
            line_format: layout.minor,
            first_line: parts.first_line,
            ..CodeHeader::default()
        };
        self.message.start_code(header);
        for text in [parts.name, parts.file] {
            PyStr::at(layout, memory, text)?.add_to(&mut self.message, memory)?;
        }
        let table_size = memory.word(parts.line_table, layout.object.length)?;
        let table_bytes = parts.line_table.checked_add(layout.object.bytes)?;
        memory.read(table_bytes, self.message.add_array(1, table_size))?;
        Some(self.message.finish())
    }
}

/// Whether code objects have `co_version`, which is never the same for two of them.
fn has_versions(layout: &Layout) -> bool {
    layout.code.version != 0
}

/// Where a frame is in its bytecode, in bytes. Returns `None` if it is outside.
fn instruction_offset(
    layout: &Layout,
    memory: &mut MemoryReader,
    link: &Link,
    code: CheckedCode,
) -> Option<u32> {
    if layout.minor < 11 {
        return link.instruction.try_into().ok();
    }
    let bytecode_start = match u64::try_from(link.bytecode_copy).ok()? {
        0 => link.code.wrapping_add(layout.code.size as u64),
        // The array of copies starts with its length.
        copy => memory.fields(code.bytecode_copies.checked_add(8 + 8 * copy)?, 8)?.word(0),
    };
    let offset = link.instruction.wrapping_sub(bytecode_start) as i64;
    // A frame that has not begun points to the instruction before its first.
    let is_inside = (-2..=code.bytecode_size as i64).contains(&offset);
    is_inside.then_some(offset.max(0) as u32)
}
