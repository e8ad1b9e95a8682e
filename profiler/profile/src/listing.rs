//! Lists a dump's records as they are in the file, for people or as JSON lines.

use std::io::{self, Write};
use std::path::Path;

use jitdump_format::{Dump, Endian, Entry, InlineInfo, Record, SourceFrame};
use jitperf_code::text::printable_bytes;
use jitperf_code::{DumpReader, Problem};
use serde_json::{Value, json};

use crate::error::{InFile, Result};
use crate::{Error, Finding};

/// How [`list_dump`] writes a record.
#[derive(Clone, Copy, Debug)]
pub enum ListingFormat {
    /// In columns, for people.
    Text,
    /// As a JSON object.
    Json,
}

/// Writes one line for the header and one for each record. Returns the damage that was passed over.
pub fn list_dump(path: &Path, format: ListingFormat, out: &mut impl Write) -> Result<Vec<Finding>> {
    let contents = DumpReader::contents(path)?;
    let dump = Dump::parse(&contents).map_err(|error| Error::at(path, error.offset, error.kind))?;
    let damage = write_listing(&dump, format, out).in_file(Path::new("standard output"))?;
    let as_finding = |error: jitdump_format::Error| {
        Finding::from(jitperf_code::Finding::new(path, error.offset, Problem::Damage(error)))
    };
    Ok(damage.into_iter().map(as_finding).collect())
}

/// Returns the damage that was passed over.
fn write_listing(
    dump: &Dump<'_>,
    format: ListingFormat,
    out: &mut impl Write,
) -> io::Result<Vec<jitdump_format::Error>> {
    match format {
        ListingFormat::Text => write_header(out, dump)?,
        ListingFormat::Json => write_json(out, &header_json(dump))?,
    }
    let mut damage = Vec::new();
    for entry in dump.records() {
        match (entry, format) {
            (Ok(entry), ListingFormat::Text) => write_entry(out, &entry)?,
            (Ok(entry), ListingFormat::Json) => write_json(out, &entry_json(&entry))?,
            (Err(error), _) => damage.push(error),
        }
    }
    out.flush()?;
    Ok(damage)
}

/// Writes one line. JSON allows DEL and the C1 controls in strings, but terminals act on them, so they are escaped.
fn write_json(out: &mut impl Write, value: &Value) -> io::Result<()> {
    let text = value.to_string();
    let mut rest = text.as_str();
    while let Some((at, control)) =
        rest.char_indices().find(|(_, c)| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'))
    {
        write!(out, "{}\\u{:04x}", &rest[..at], u32::from(control))?;
        rest = &rest[at + control.len_utf8()..];
    }
    writeln!(out, "{rest}")
}

fn byte_order(dump: &Dump<'_>) -> &'static str {
    if dump.endian() == Endian::Big { "big" } else { "little" }
}

fn header_json(dump: &Dump<'_>) -> Value {
    let header = dump.header();
    json!({
        "type": "header", "offset": 0, "version": header.version, "elf_mach": header.elf_mach, "pid": header.pid,
        "timestamp": header.timestamp, "flags": header.flags, "byte_order": byte_order(dump),
    })
}

fn entry_json(entry: &Entry<'_>) -> Value {
    let mut value = match entry.record {
        Record::Load(load) => json!({
            "type": "load", "pid": load.pid, "tid": load.tid, "vma": load.vma, "code_addr": load.code_addr,
            "code_size": load.code.len(), "code_index": load.code_index, "name": String::from_utf8_lossy(load.name),
        }),
        Record::Shadow(load) => {
            json!({ "type": "shadow", "code_addr": load.code_addr, "code_index": load.code_index })
        }
        Record::Move(moved) | Record::Relocated(moved) => json!({
            "type": kind_of_move(entry), "pid": moved.pid, "tid": moved.tid, "vma": moved.vma, "old_code_addr": moved.old_code_addr,
            "new_code_addr": moved.new_code_addr, "code_size": moved.code_size, "code_index": moved.code_index,
        }),
        Record::DebugInfo(info) => {
            let entries = info.entries().map(|entry| {
                let file = String::from_utf8_lossy(entry.file);
                json!({ "code_addr": entry.code_addr, "line": entry.line, "discrim": entry.discrim, "file": file })
            });
            let mut value = json!({ "type": "debug_info", "code_addr": info.code_addr(), "entries": entries.collect::<Vec<_>>() });
            if let Some(inlines) = info.inline_info() {
                value["inlines"] = inlines_json(&inlines);
            }
            value
        }
        Record::InlineInfo(info) => {
            json!({ "type": "inline_info", "code_addr": info.code_addr(), "inlines": inlines_json(&info) })
        }
        Record::Freed(span) => json!({ "type": "freed", "code_addr": span.address, "code_size": span.size }),
        Record::Unmapped(span) => {
            json!({ "type": "unmapped", "code_addr": span.address, "code_size": span.size })
        }
        Record::Logging(change) => json!({ "type": "logging", "change": format!("{change:?}") }),
        Record::UnwindingInfo(info) => json!({
            "type": "unwinding_info", "eh_frame_size": info.eh_frame.len(), "eh_frame_hdr_size": info.eh_frame_hdr.len(),
            "mapped_size": info.mapped_size,
        }),
        Record::Close => json!({ "type": "close" }),
        Record::Unknown { id, .. } => json!({ "type": "unknown", "id": id }),
        _ => json!({ "type": "unknown" }),
    };
    value["offset"] = entry.offset.into();
    value["size"] = entry.size.into();
    value["timestamp"] = entry.timestamp.into();
    value
}

fn kind_of_move(entry: &Entry<'_>) -> &'static str {
    if matches!(entry.record, Record::Move(_)) { "move" } else { "relocated" }
}

/// A record is listed without its load, so the size of its code is unknown. `check` finds offsets beyond the code.
const ANY_SIZE: u64 = u64::MAX;

fn inlines_json(info: &InlineInfo<'_>) -> Value {
    let frame = |SourceFrame { name, file, line, column, .. }| {
        let [name, file] = [name, file].map(String::from_utf8_lossy);
        json!({ "name": name, "file": file, "line": line, "column": column })
    };
    match info.read(ANY_SIZE) {
        Ok(inlines) => (inlines.rows())
            .map(|(offset, frames)| json!({ "code_offset": offset, "frames": frames.map(frame).collect::<Vec<_>>() }))
            .collect(),
        Err(error) => json!({ "error": error.to_string() }),
    }
}

/// A line for each stretch of the code that is inlined, innermost frame first.
fn write_inlines(out: &mut impl Write, info: &InlineInfo<'_>) -> io::Result<()> {
    const INDENT: usize = 35;
    let inlines = match info.read(ANY_SIZE) {
        Ok(inlines) => inlines,
        Err(error) => return writeln!(out, "{:INDENT$}{error}", ""),
    };
    let frame = |SourceFrame { name, file, line, .. }| {
        format!("{} ({}:{line})", printable_bytes(name), printable_bytes(file))
    };
    for (offset, frames) in inlines.rows() {
        let frames: Vec<_> = frames.map(frame).collect();
        if frames.len() > 1 {
            writeln!(out, "{:INDENT$}+{offset:#x}: {}", "", frames.join(" inlined in "))?;
        }
    }
    Ok(())
}

fn write_header(out: &mut impl Write, dump: &Dump<'_>) -> io::Result<()> {
    let header = dump.header();
    writeln!(out, "{:>10}  {:>19}  record", "offset", "time")?;
    write!(out, "{:>10}  {:>19}  header          version {}, ", 0, header.timestamp, header.version)?;
    writeln!(
        out,
        "pid {}, machine {}, {}-endian, flags {:#x}",
        header.pid,
        header.elf_mach,
        byte_order(dump),
        header.flags
    )
}

fn write_entry(out: &mut impl Write, entry: &Entry<'_>) -> io::Result<()> {
    write!(out, "{:>10}  {:>19}  ", entry.offset, entry.timestamp)?;
    match entry.record {
        Record::Load(load) => {
            let name = printable_bytes(load.name);
            writeln!(
                out,
                "load            #{} at {:#x}, {} bytes: {name}",
                load.code_index,
                load.code_addr,
                load.code.len()
            )
        }
        Record::Shadow(load) => {
            writeln!(out, "shadow          #{} at {:#x}", load.code_index, load.code_addr)
        }
        Record::Move(moved) | Record::Relocated(moved) => {
            let kind = kind_of_move(entry);
            let old = moved.old_code_addr;
            let new = moved.new_code_addr;
            writeln!(
                out,
                "{kind:15} #{} from {old:#x} to {new:#x}, {} bytes",
                moved.code_index, moved.code_size
            )
        }
        Record::DebugInfo(info) => {
            write!(out, "debug_info      for {:#x}, {} entries", info.code_addr(), info.nr_entry())?;
            if let Some(first) = info.entries().next() {
                write!(out, " from {}:{}", printable_bytes(first.file), first.line)?;
            }
            writeln!(out)?;
            match info.inline_info() {
                Some(inlines) => write_inlines(out, &inlines),
                None => Ok(()),
            }
        }
        Record::InlineInfo(info) => {
            writeln!(out, "inline_info     for {:#x}", info.code_addr())?;
            write_inlines(out, &info)
        }
        Record::Freed(span) => writeln!(out, "freed           at {:#x}, {} bytes", span.address, span.size),
        Record::Unmapped(span) => {
            writeln!(out, "unmapped        at {:#x}, {} bytes", span.address, span.size)
        }
        Record::Logging(change) => writeln!(out, "logging         {change:?}"),
        Record::UnwindingInfo(info) => {
            let table = info.eh_frame.len();
            let header = info.eh_frame_hdr.len();
            writeln!(
                out,
                "unwinding_info  {table} bytes of .eh_frame, {header} of header, {} mapped",
                info.mapped_size
            )
        }
        Record::Close => writeln!(out, "close"),
        _ => writeln!(out, "unknown         {} bytes", entry.size),
    }
}
