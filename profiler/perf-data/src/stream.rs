//! Splits data into records, and unpacks compressed ones.

use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use jitperf_target::contents::Contents;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::cursor::Cursor;
use crate::record::size_of_first;
use crate::{Damage, DamagedFile, Record, kind};

/// The most bytes that are unpacked at once.
const UNPACK_STEP: usize = 1 << 20;
/// The pages that have been read are given back to the kernel in pieces of this size, one piece behind.
const RELEASE_STEP: usize = 4 << 20;

/// The records in one file.
pub(crate) struct Stream {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
    /// Where the records lie in the file.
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
    /// The offset of the file's next record.
    pub(crate) offset: usize,
    /// The pages up to this offset have been given back.
    released: usize,
    unpacker: Option<Unpacker>,
    pub(crate) damage: Option<DamagedFile>,
}

impl Records<'_> {
    /// Gives up on everything from `offset` on.
    fn stop_at(&mut self, offset: u64, damage: fn(u64) -> Damage) {
        let skipped = self.stream.data.end as u64 - offset;
        self.damage = Some(DamagedFile { path: self.stream.path.clone(), offset, damage: damage(skipped) });
        self.offset = self.stream.data.end;
        self.unpacker = None;
    }

    /// The next record that the compressed records so far complete.
    fn next_unpacked(&mut self) -> Option<Record> {
        let unpacker = self.unpacker.as_mut()?;
        let offset = unpacker.offset;
        let is_damaged = match unpacker.next() {
            Ok(Some(bytes)) => return Some(Record { bytes, time: 0, offset }),
            // A part of a record is left over, and no more input is to come.
            Ok(None) => !unpacker.unpacked.is_empty() && self.offset == self.stream.data.end,
            Err(Corrupt) => true,
        };
        if is_damaged {
            self.stop_at(offset, |skipped| Damage::Compressed { skipped });
        }
        None
    }

    /// The next record as it lies in the file, which may be a compressed record.
    #[inline]
    fn next_in_file(&mut self) -> Option<Record> {
        let Stream { contents, data, .. } = self.stream;
        let rest = &contents.bytes[self.offset..data.end];
        if rest.is_empty() {
            return None;
        }
        let offset = self.offset as u64;
        let Some(size) = size_of_first(rest) else {
            self.stop_at(offset, |skipped| Damage::Record { skipped });
            return None;
        };
        self.offset += size;
        if self.offset - self.released >= 2 * RELEASE_STEP {
            contents.release(self.released..self.released + RELEASE_STEP);
            self.released += RELEASE_STEP;
        }
        Some(Record { bytes: contents.bytes.slice_ref(&rest[..size]), time: 0, offset })
    }

    fn feed_unpacker(&mut self, record: &Record) -> Option<()> {
        if self.unpacker.is_none() {
            self.unpacker = Unpacker::new();
        }
        self.unpacker.as_mut()?.feed(record)
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        loop {
            if let Some(record) = self.next_unpacked() {
                return Some(record);
            }
            let record = self.next_in_file()?;
            if !matches!(record.kind(), kind::COMPRESSED | kind::COMPRESSED2) {
                return Some(record);
            }
            if self.feed_unpacker(&record).is_none() {
                self.stop_at(record.offset, |skipped| Damage::Compressed { skipped });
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
    /// The input that the decoder has not taken yet.
    packed: Bytes,
    /// The offset in the file of the record that holds `packed`.
    offset: u64,
    /// Whether the decoder may have more to give without more input.
    is_full: bool,
    /// The output that has not been given out as records yet.
    unpacked: Bytes,
}

/// The compressed data does not unpack, or does not unpack to records.
struct Corrupt;

impl Unpacker {
    fn new() -> Option<Self> {
        let decoder = Decoder::new().ok()?;
        Some(Self { decoder, packed: Bytes::new(), offset: 0, is_full: false, unpacked: Bytes::new() })
    }

    /// Takes a compressed record as the next input. Gives `None` if the record is malformed.
    fn feed(&mut self, record: &Record) -> Option<()> {
        let mut body = Cursor(record.body());
        // The newer kind is padded, so it states the size of its data.
        let packed = if record.kind() == kind::COMPRESSED2 {
            body.u64().and_then(|size| body.take(size))?
        } else {
            body.0
        };
        self.packed = record.bytes.slice_ref(packed);
        self.offset = record.offset;
        Some(())
    }

    /// The next record that the input so far completes.
    fn next(&mut self) -> Result<Option<Bytes>, Corrupt> {
        loop {
            if let Some(size) = size_of_first(&self.unpacked) {
                return Ok(Some(self.unpacked.split_to(size)));
            }
            if self.packed.is_empty() && !self.is_full {
                return Ok(None);
            }
            // No record is as large as a step, so that much left over means a broken size.
            if self.unpacked.len() > UNPACK_STEP {
                return Err(Corrupt);
            }
            self.unpack_step()?;
        }
    }

    fn unpack_step(&mut self) -> Result<(), Corrupt> {
        let kept = self.unpacked.len();
        let mut buffer = Vec::with_capacity(kept + UNPACK_STEP);
        buffer.extend_from_slice(&self.unpacked);
        let mut input = InBuffer::around(&self.packed);
        self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut buffer, kept)).map_err(|_| Corrupt)?;
        self.is_full = buffer.len() == buffer.capacity();
        buffer.shrink_to_fit();
        self.packed = self.packed.slice(input.pos()..);
        self.unpacked = buffer.into();
        Ok(())
    }
}
