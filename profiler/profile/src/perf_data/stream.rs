//! Splits data into records, and unpacks compressed ones.

use std::ops::Range;
use std::path::PathBuf;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::cursor::Cursor;
use super::kind;
use crate::Finding;
use crate::contents::Contents;
use crate::error::{InFile, Result};

const RECORD_HEADER_SIZE: usize = 8;
const UNPACK_STEP: usize = 1 << 20;

/// One record of a recording.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) kind: u32,
    pub(crate) misc: u16,
    /// The header, the body, and any trace data that belongs to it.
    pub(crate) bytes: &'a [u8],
    /// Where it, or the compressed record that held it, lies in its file.
    pub(crate) offset: u64,
    /// How many records come before it.
    pub(crate) ordinal: u64,
}

impl<'a> Record<'a> {
    pub(super) fn body(&self) -> &'a [u8] {
        &self.bytes[RECORD_HEADER_SIZE..]
    }

    /// The record at the start of `bytes`, if it is all there.
    pub(super) fn parse(bytes: &'a [u8], offset: u64, ordinal: u64) -> Option<Self> {
        let mut header = Cursor(bytes);
        let (kind, misc, size) = (header.u32()?, header.u16()?, header.u16()?);
        let trace_size = match kind {
            _ if usize::from(size) < RECORD_HEADER_SIZE => return None,
            kind::AUXTRACE => header.u64()?,
            kind::HEADER_TRACING_DATA => header.u32()?.into(),
            _ => 0,
        };
        Some(Self {
            kind,
            misc,
            bytes: Cursor(bytes).take(trace_size.checked_add(size.into())?)?,
            offset,
            ordinal,
        })
    }
}

/// The records in one file.
pub(crate) struct Stream {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
    pub(crate) data: Range<usize>,
}

impl Stream {
    /// A file that holds records and nothing else.
    pub(crate) fn whole(path: PathBuf, contents: Contents) -> Self {
        Self { path, data: 0..contents.len(), contents }
    }

    /// Visits each record, counting on from `ordinal`. Returns the damage that ended the stream, if any.
    pub(crate) fn for_each(
        &self,
        ordinal: &mut u64,
        visit: &mut dyn FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<Option<Finding>> {
        let mut visit = |record: Record<'_>| {
            *ordinal += 1;
            visit(&Record { ordinal: *ordinal - 1, ..record })
        };
        let mut unpacker = None;
        let mut offset = self.data.start;
        while offset < self.data.end {
            let Some(record) = Record::parse(&self.contents[offset..self.data.end], offset as u64, 0) else {
                return Ok(Some(self.damage(offset, "a record is cut off or has an impossible size")));
            };
            if matches!(record.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                let unpacker = match &mut unpacker {
                    Some(unpacker) => unpacker,
                    none => none.insert(Unpacker {
                        decoder: Decoder::new().in_file(&self.path)?,
                        pending: Vec::new(),
                    }),
                };
                if !unpacker.unpack(&record, &mut visit)? {
                    return Ok(Some(self.damage(offset, "compressed data is damaged")));
                }
            } else {
                visit(record)?;
            }
            offset += record.bytes.len();
        }
        let unfinished = unpacker.is_some_and(|unpacker| !unpacker.pending.is_empty());
        Ok(unfinished.then(|| self.damage(offset, "the compressed data ends in the middle of a record")))
    }

    fn damage(&self, offset: usize, cause: &str) -> Finding {
        let cause = format!("{cause}; the {} bytes from here on were skipped", self.data.end - offset);
        Finding::fault(&self.path, cause, "record again, and let perf finish").at(offset as u64)
    }
}

/// perf compresses a file's records as one zstd stream, and cuts that into records at any byte.
struct Unpacker {
    decoder: Decoder<'static>,
    pending: Vec<u8>,
}

impl Unpacker {
    /// False if the data is damaged.
    fn unpack(
        &mut self,
        packed: &Record<'_>,
        visit: &mut dyn FnMut(Record<'_>) -> Result<()>,
    ) -> Result<bool> {
        let mut body = Cursor(packed.body());
        let data = if packed.kind == kind::COMPRESSED2 {
            body.u64().and_then(|size| body.take(size))
        } else {
            Some(body.0)
        };
        let Some(mut input) = data.map(InBuffer::around) else { return Ok(false) };
        loop {
            let kept = self.pending.len();
            self.pending.reserve(UNPACK_STEP);
            // No record is as large as a step, so that much left over means a broken size.
            if kept > UNPACK_STEP
                || self.decoder.run(&mut input, &mut OutBuffer::around_pos(&mut self.pending, kept)).is_err()
            {
                return Ok(false);
            }
            let filled = self.pending.len() == self.pending.capacity();
            let mut used = 0;
            while let Some(record) = Record::parse(&self.pending[used..], packed.offset, 0) {
                used += record.bytes.len();
                visit(record)?;
            }
            self.pending.drain(..used);
            if input.pos() == input.src.len() && !filled {
                return Ok(true);
            }
        }
    }
}
