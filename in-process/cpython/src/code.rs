//! Checks code objects, gives each an id, and describes it at first sight.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use jitperf_sampler::{Fields, MOST_PIECES, MemoryReader, MessageBuilder, PAGE_SIZE, SendMessage, WalkEntry};

use crate::Cpython;
use crate::chain::Link;
use crate::layout::Layout;
use crate::text::Text;

const LARGEST_HEADER: usize = 256;
/// A `str`'s header and its first characters.
const NAME_START: usize = 128;
const REMEMBERED: usize = 1 << 14;

pub(crate) struct Codes {
    /// Ids differ with this, and so are described again.
    pub(crate) salt: u64,
    /// The ids that have been sent. One may displace another.
    described: Vec<u64>,
    headers: Vec<[u8; LARGEST_HEADER]>,
    names: Vec<[u8; NAME_START]>,
    pub(crate) message: MessageBuilder,
}

/// A code object that has passed its checks.
#[derive(Clone, Copy, Default)]
struct Known {
    /// `None` for one that tracebacks do not show.
    id: Option<u64>,
    size: u64,
    copies: u64,
}

impl Codes {
    pub(crate) fn new() -> Self {
        let (headers, names) = (vec![[0; _]; MOST_PIECES], vec![[0; _]; MOST_PIECES]);
        Self { salt: 0, described: vec![0; REMEMBERED], headers, names, message: MessageBuilder::default() }
    }

    /// Gives each frame its entry.
    pub(crate) fn name(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        mut links: &mut [Link],
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        while !links.is_empty() {
            let (mut addresses, mut count) = ([0; MOST_PIECES], 0);
            let fits = |link: &&Link| {
                link.code == 0 || addresses[..count].contains(&link.code) || {
                    let place = addresses.get_mut(count).map(|place| *place = link.code);
                    count += usize::from(place.is_some());
                    place.is_some()
                }
            };
            let length = links.iter().take_while(fits).count();
            let (batch, addresses) = (links.split_off_mut(..length)?, &addresses[..count]);
            self.read(&python.layout, memory, addresses)?;
            let mut known = [Known::default(); MOST_PIECES];
            for (index, &address) in addresses.iter().enumerate() {
                known[index] = self.check(python, memory, (index, address), send)?;
            }
            for link in batch.iter_mut().filter(|link| link.code != 0) {
                let known = known[addresses.iter().position(|&address| address == link.code)?];
                let Some(code) = known.id else { continue };
                link.entry =
                    Some(WalkEntry::Frame { code, offset: offset(&python.layout, memory, link, known)? });
            }
        }
        Some(())
    }

    fn read(&mut self, layout: &Layout, memory: &MemoryReader, addresses: &[u64]) -> Option<()> {
        let headers = self.headers.iter_mut().map(|header| &mut header[..layout.code.size]);
        memory.read_many(addresses.iter().copied().zip(headers))?;
        if layout.code.version != 0 {
            return Some(());
        }
        let names = self.headers[..addresses.len()].iter().zip(&mut self.names).map(|(header, name)| {
            let address = Fields(header).word(layout.code.name);
            name.fill(0);
            (address, &mut name[..NAME_START.min(PAGE_SIZE - address as usize % PAGE_SIZE)])
        });
        memory.read_many(names)
    }

    fn check(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        (index, address): (usize, u64),
        send: &mut SendMessage<'_>,
    ) -> Option<Known> {
        let (layout, header) = (&python.layout, Fields(&self.headers[index]));
        let (code, length) = (layout.code, header.word(layout.object.length));
        if header.word(layout.object.class) != python.code_type {
            return None;
        }
        // The frame that checks the result of `__init__`.
        if layout.minor >= 13 && header.int(code.first_traceable) as u64 >= length {
            return Some(Known::default());
        }
        // A new object often takes a dead one's address, and so do its parts.
        let parts = [code.name, code.file, code.lines].map(|offset| header.word(offset));
        let first_line = header.int(code.first_line);
        let distinction = if code.version == 0 {
            let (name, text) = (&self.names[index], layout.text.ascii as usize);
            let length = Fields(name).word(layout.object.length).min((NAME_START - text) as u64);
            hash(&name[text..][..length as usize])
        } else {
            header.int(code.version) as u64
        };
        let id = hash((self.salt, address, parts, first_line, distinction));
        if self.described[id as usize % REMEMBERED] != id {
            self.message.start_code(id, layout.minor, first_line);
            let [name, file, lines] = parts;
            for text in [name, file] {
                Text::at(layout, memory, text)?.add_to(&mut self.message, memory)?;
            }
            let size = memory.word(lines, layout.object.length)?;
            memory.read(lines.checked_add(layout.object.bytes)?, self.message.add_array(1, size))?;
            send(self.message.finish())?;
            self.described[id as usize % REMEMBERED] = id;
        }
        Some(Known { id: Some(id), size: length.wrapping_mul(2), copies: header.word(code.copies) })
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

/// Where a frame is in its bytecode, in bytes.
fn offset(layout: &Layout, memory: &mut MemoryReader, link: &Link, code: Known) -> Option<u32> {
    if layout.minor < 11 {
        return link.instruction.try_into().ok();
    }
    let start = match u64::try_from(link.copy).ok()? {
        0 => link.code.wrapping_add(layout.code.size as u64),
        // The array starts with its length.
        copy => memory.fields(code.copies.checked_add(8 + 8 * copy)?, 8)?.word(0),
    };
    // A frame that has not begun points just before its code.
    let offset = link.instruction.wrapping_sub(start) as i64;
    (-2..=code.size as i64).contains(&offset).then(|| offset.max(0) as u32)
}
