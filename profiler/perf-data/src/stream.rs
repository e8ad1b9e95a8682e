//! Splits data into records, and unpacks compressed ones.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::cursor::Cursor;
use crate::record::size_of_first;
use crate::{Damage, Record, kind};
use jitperf_target::contents::Contents;

const UNPACK_STEP: usize = 1 << 20;
/// What has been read is released in pieces of this size, one piece behind.
const RELEASE_STEP: usize = 4 << 20;

/// The records in one file.
pub(crate) struct Stream {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
    pub(crate) data: Range<usize>,
}

impl Stream {
    /// A file that holds records and nothing else.
    pub(crate) fn whole(path: PathBuf, contents: Contents) -> Self {
        Self { path, data: 0..contents.bytes.len(), contents }
    }

    pub(crate) fn records(&self) -> Records<'_> {
        Records { stream: self, offset: self.data.start, released: 0, unpacker: None, damage: None }
    }
}

/// A stream's records, whose times are still to be filled in.
pub(crate) struct Records<'a> {
    stream: &'a Stream,
    pub(crate) offset: usize,
    released: usize,
    unpacker: Option<Unpacker>,
    /// What ended the stream early, and where.
    pub(crate) damage: Option<(u64, Damage)>,
}

impl Records<'_> {
    fn end(&mut self, offset: u64, damage: fn(u64) -> Damage) -> Option<Record> {
        self.damage = Some((offset, damage(self.stream.data.end as u64 - offset)));
        (self.offset, self.unpacker) = (self.stream.data.end, None);
        None
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let Stream { contents, data, .. } = self.stream;
        let compressed = |skipped| Damage::Compressed { skipped };
        loop {
            if let Some(unpacker) = &mut self.unpacker {
                let offset = unpacker.offset;
                match unpacker.next() {
                    Ok(Some(bytes)) => return Some(Record { bytes, time: 0, offset }),
                    Ok(None) if self.offset < data.end || unpacker.unpacked.is_empty() => {}
                    Ok(None) | Err(()) => return self.end(offset, compressed),
                }
            }
            let rest = Some(&contents.bytes[self.offset..data.end]).filter(|rest| !rest.is_empty())?;
            let offset = self.offset as u64;
            let Some(size) = size_of_first(rest) else {
                return self.end(offset, |skipped| Damage::Record { skipped });
            };
            let record = Record { bytes: contents.bytes.slice_ref(&rest[..size]), time: 0, offset };
            self.offset += size;
            if self.offset - self.released >= 2 * RELEASE_STEP {
                contents.release(self.released..self.released + RELEASE_STEP);
                self.released += RELEASE_STEP;
            }
            if !matches!(record.kind(), kind::COMPRESSED | kind::COMPRESSED2) {
                return Some(record);
            }
            self.unpacker = self.unpacker.take().or_else(Unpacker::new).and_then(|it| it.fed(&record));
            if self.unpacker.is_none() {
                return self.end(offset, compressed);
            }
        }
    }
}

impl Drop for Records<'_> {
    fn drop(&mut self) {
        self.stream.contents.release(self.released..self.offset);
    }
}

/// perf compresses a file's records as one zstd stream, and cuts that into records at any byte.
struct Unpacker {
    decoder: Decoder<'static>,
    packed: Bytes,
    /// Where `packed` lies in the file.
    offset: u64,
    /// Whether the decoder may have more to give without more input.
    is_full: bool,
    unpacked: Bytes,
}

impl Unpacker {
    fn new() -> Option<Self> {
        let (packed, unpacked) = Default::default();
        Some(Self { decoder: Decoder::new().ok()?, packed, offset: 0, is_full: false, unpacked })
    }

    fn fed(self, record: &Record) -> Option<Self> {
        let mut body = Cursor(record.body());
        let packed = if record.kind() == kind::COMPRESSED2 {
            body.u64().and_then(|size| body.take(size))?
        } else {
            body.0
        };
        Some(Self { packed: record.bytes.slice_ref(packed), offset: record.offset, ..self })
    }

    /// The next record that the input so far completes.
    fn next(&mut self) -> Result<Option<Bytes>, ()> {
        loop {
            if let Some(size) = size_of_first(&self.unpacked) {
                return Ok(Some(self.unpacked.split_to(size)));
            } else if self.packed.is_empty() && !self.is_full {
                return Ok(None);
            } else if self.unpacked.len() > UNPACK_STEP {
                // No record is as large as a step, so that much left over means a broken size.
                return Err(());
            }
            let (kept, mut input) = (self.unpacked.len(), InBuffer::around(&self.packed));
            let mut buffer = Vec::with_capacity(kept + UNPACK_STEP);
            buffer.extend_from_slice(&self.unpacked);
            self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut buffer, kept)).map_err(drop)?;
            self.is_full = buffer.len() == buffer.capacity();
            buffer.shrink_to_fit();
            (self.packed, self.unpacked) = (self.packed.slice(input.pos()..), buffer.into());
        }
    }
}
