//! Turns addresses into names and lines by reading the dumps back. All of it is safe in a signal handler: it
//! allocates nothing, waits for no lock, and needs little stack.

use std::iter;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jitdump_format::{DebugInfo, Endian, Entry, Header, Load, Logging, Record};

use super::sys::FileView;
use crate::{Error, ResolvedFrame};

/// So many addresses are looked for in one pass over a dump.
const BATCH: usize = 32;

/// The dump of an ancestor, which has the names of the functions that this process has inherited.
#[derive(Clone)]
pub(crate) struct InheritedDump {
    pub(crate) path: PathBuf,
    /// The number of the last function from before the fork.
    pub(crate) last_index: u64,
}

pub(crate) const NO_DUMP: Error = Error::Invalid("the process has no dump that can be read");

/// The function that an address lies in.
#[derive(Clone, Copy)]
struct Owner {
    index: u64,
    start: u64,
}

struct DumpView {
    file: FileView,
    /// For an ancestor's dump, the number of the last function from before the fork.
    forked_after: Option<u64>,
}

/// The last few dumps that have been opened, oldest first.
#[derive(Default)]
pub(crate) struct DumpViews([Option<DumpView>; 8]);

impl DumpViews {
    /// Adds a dump that is newer than all the others, unless it cannot be read.
    pub(crate) fn open(&mut self, path: &Path, forked_after: Option<u64>) {
        if let Some(file) = FileView::open(path) {
            self.0[0] = Some(DumpView { file, forked_after });
            self.0.rotate_left(1);
        }
    }

    fn history(&self) -> impl Iterator<Item = PlacedRecord<'_>> {
        self.0.iter().flatten().flat_map(|view| records(view.file.bytes(), view.forked_after))
    }

    /// Gives `visit` the frames of each address in turn.
    pub(crate) fn resolve(
        &self,
        addresses: &[usize],
        visit: &mut dyn FnMut(&ResolvedFrame<'_>),
    ) -> Result<(), Error> {
        if self.0.iter().all(Option::is_none) {
            return Err(NO_DUMP);
        }
        for (number, batch) in addresses.chunks(BATCH).enumerate() {
            // A function that has moved is known only by its number, so its records take a second pass.
            let owners = find_owners(self.history(), batch);
            let places = find_records(self.history(), &owners);
            for (index, &address) in batch.iter().enumerate() {
                if let (Some(owner), Some(place)) = (owners[index], places[index]) {
                    visit_frames(place, number * BATCH + index, (address as u64 - owner.start) as u32, visit);
                }
            }
        }
        Ok(())
    }
}

/// A record, and the bytes of the dump from its start on.
struct PlacedRecord<'a> {
    record: Record<'a>,
    bytes: &'a [u8],
}

/// One copy of the parser serves all the callers here, for the sake of the preload library's size.
#[inline(never)]
fn parse(bytes: &[u8]) -> Option<Entry<'_>> {
    Entry::parse(bytes, Endian::NATIVE)
}

/// The records that concern this process. They end at a size of 0, where a writer may be at work.
fn records(dump: &[u8], forked_after: Option<u64>) -> impl Iterator<Item = PlacedRecord<'_>> {
    let mut rest = dump.get(Header::SIZE..).unwrap_or_default();
    iter::from_fn(move || {
        loop {
            let bytes = rest;
            let entry = parse(bytes)?;
            rest = &bytes[entry.size as usize..];
            match (entry.record, forked_after) {
                (Record::Load(load), Some(last)) if load.code_index > last => return None,
                // The ancestor may have freed code, or stopped logging, after the fork.
                (Record::Freed(_) | Record::Unmapped(_) | Record::Logging(_), Some(_)) => {}
                (record, _) => return Some(PlacedRecord { record, bytes }),
            }
        }
    })
}

fn find_owners<'a>(
    history: impl Iterator<Item = PlacedRecord<'a>>,
    addresses: &[usize],
) -> [Option<Owner>; BATCH] {
    let mut owners = [None; BATCH];
    let mut give = |code: Range<u64>, index: Option<u64>| {
        for (owner, &address) in owners.iter_mut().zip(addresses) {
            if code.contains(&(address as u64)) {
                *owner = index.map(|index| Owner { index, start: code.start });
            }
        }
    };
    let range = |start: u64, size: u64| start..start.saturating_add(size);
    for placed in history {
        match placed.record {
            Record::Load(load) => give(range(load.code_addr, load.code.len() as u64), Some(load.code_index)),
            Record::Relocated(moved) => {
                give(range(moved.old_code_addr, moved.code_size), None);
                give(range(moved.new_code_addr, moved.code_size), Some(moved.code_index));
            }
            Record::Freed(span) | Record::Unmapped(span) => give(range(span.address, span.size), None),
            // Code may have been replaced unseen in a gap.
            Record::Logging(Logging::Resumed | Logging::SizeCap | Logging::WriteFailed) => {
                give(0..u64::MAX, None)
            }
            _ => {}
        }
    }
    owners
}

/// For each owner, the bytes of its dump from its lines on, or from its load on if it has no lines.
fn find_records<'a>(
    history: impl Iterator<Item = PlacedRecord<'a>>,
    owners: &[Option<Owner>; BATCH],
) -> [Option<&'a [u8]>; BATCH] {
    let mut places = [None; BATCH];
    let Some(last_index) = owners.iter().flatten().map(|owner| owner.index).max() else { return places };
    let mut lines = None;
    for placed in history {
        match placed.record {
            Record::DebugInfo(_) => lines = Some(placed.bytes),
            Record::Load(load) => {
                let start = lines.take().unwrap_or(placed.bytes);
                for (place, owner) in places.iter_mut().zip(owners) {
                    if owner.is_some_and(|owner| owner.index == load.code_index) {
                        *place = Some(start);
                    }
                }
                if load.code_index == last_index {
                    break;
                }
            }
            _ => {}
        }
    }
    places
}

/// `records` starts with those of the function, and `offset` is where the address lies in it.
fn visit_frames(
    records: &[u8],
    address_index: usize,
    offset: u32,
    visit: &mut dyn FnMut(&ResolvedFrame<'_>),
) {
    let Some((load, lines)) = load_and_lines(records) else { return };
    let mut frame =
        ResolvedFrame { address_index, name: load.name, file: b"", line: 0, offset, is_inlined: false };
    let Some(lines) = lines else { return visit(&frame) };

    let mut inlined = lines.inline_info().into_iter().flat_map(|info| info.frames_at(offset)).peekable();
    if inlined.peek().is_none() {
        let address = load.code_addr + u64::from(offset);
        if let Some(row) = lines.entries().take_while(|row| row.code_addr <= address).last() {
            (frame.file, frame.line) = (row.file, row.line);
        }
        return visit(&frame);
    }
    while let Some(source) = inlined.next() {
        let is_inlined = inlined.peek().is_some();
        visit(&ResolvedFrame {
            name: source.name,
            file: source.file,
            line: source.line,
            is_inlined,
            ..frame
        });
    }
}

fn load_and_lines(mut records: &[u8]) -> Option<(Load<'_>, Option<DebugInfo<'_>>)> {
    let mut lines = None;
    loop {
        let entry = parse(records)?;
        match entry.record {
            Record::DebugInfo(info) => lines = Some(info),
            Record::Load(load) => return Some((load, lines)),
            _ => {}
        }
        records = &records[entry.size as usize..];
    }
}
