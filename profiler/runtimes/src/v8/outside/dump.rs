//! Writes what a search has found as the preload library would log it.

use jitdump_format::{
    DebugEntry, DebugInfoWriter, Endian, Header, INTERPRETED, InlineTable, Load, Position, Writer,
};
use jitperf_sampler::SampledThread;
use jitperf_v8::{CodeSource, SourceFrame};
use rustc_hash::FxHashMap;

/// The engine gives each record the time of its sample.
const TIME: u64 = 1;
/// The engine then takes the machine that it records.
const ANY_MACHINE: u32 = 0;

pub(super) struct DumpWriter {
    thread: SampledThread,
    bytes: Vec<u8>,
}

impl DumpWriter {
    pub(super) fn new(thread: SampledThread) -> Self {
        let mut bytes = Vec::new();
        Writer::new(&mut bytes, Endian::NATIVE).header(&Header::new(ANY_MACHINE, thread.pid, TIME));
        Self { thread, bytes }
    }

    /// `None` if nothing has been added.
    pub(super) fn finish(self) -> Option<Vec<u8>> {
        (self.bytes.len() > Header::SIZE).then_some(self.bytes)
    }

    pub(super) fn add_bytecode(&mut self, pointer: u64, name: &str) {
        self.add_load(pointer, &[INTERPRETED, &without_nul(name)].concat(), &[0]);
    }

    pub(super) fn add_code(&mut self, start: u64, name: &str, code: &[u8]) {
        self.add_load(start, &without_nul(name), code);
    }

    fn add_load(&mut self, start: u64, name: &[u8], code: &[u8]) {
        let SampledThread { pid, tid, .. } = self.thread;
        let load = Load { pid, tid, vma: start, code_addr: start, code_index: start, name, code };
        Writer::new(&mut self.bytes, Endian::NATIVE).load(TIME, &load);
    }

    /// Adds the lines and the inlined calls of the code that is added next.
    pub(super) fn add_lines(&mut self, start: u64, source: &CodeSource) {
        let rows = Vec::from_iter(source.rows());
        if rows.is_empty() {
            return;
        }
        let mut record = DebugInfoWriter::new(&mut self.bytes, Endian::NATIVE, TIME, start);
        for (offset, frames) in &rows {
            let place = frames[0].place;
            let file = &without_nul(place.file);
            record.entry(&DebugEntry {
                code_addr: start + u64::from(*offset),
                line: place.line,
                discrim: 0,
                file,
            });
        }
        if let Some(table) = inline_table(&rows) {
            record.inlines(start, &table);
        }
        record.finish();
    }
}

fn inline_table(rows: &[(u32, Vec<SourceFrame<'_>>)]) -> Option<InlineTable> {
    let mut table = InlineTable::default();
    let mut known = FxHashMap::default();
    for (offset, frames) in rows {
        let mut caller = Position::NONE;
        for &SourceFrame { name, first_line, place } in frames {
            let key = (caller, name, place.line, place.column);
            caller = match known.get(&key) {
                Some(&position) => position,
                None => {
                    let name = table.string(&without_nul(name)).ok()?;
                    let file = table.string(&without_nul(place.file)).ok()?;
                    let (line, column) = (place.line, place.column);
                    table.position(Position { caller, name, file, first_line, line, column }).ok()?
                }
            };
            known.insert(key, caller);
        }
        table.row(*offset, caller).ok()?;
    }
    Some(table)
}

/// A NUL ends a text in a dump.
fn without_nul(text: &str) -> Vec<u8> {
    text.replace('\0', " ").into_bytes()
}
