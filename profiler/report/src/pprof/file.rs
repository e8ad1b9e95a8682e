//! Unpacks and decodes one pprof file. A few bytes of it can stand for gigabytes, so each step has a limit.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use jitperf_target::contents::open_regular;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};

use super::messages::{self, SAMPLE_FIELD};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The most bytes in a file, once it is unpacked.
const LARGEST_FILE: u64 = 256 << 20;
/// The most bytes in one sample, location or string.
const LARGEST_ENTRY: usize = 1 << 20;
const MOST_SAMPLES: usize = 4_000_000;
/// The most locations, their lines, functions, mappings and strings together.
const MOST_ENTRIES: usize = 4_000_000;
/// The most bytes in all strings together.
const MOST_TEXT: usize = 64 << 20;

/// A decoded file. Its samples are decoded only as they are asked for.
pub(crate) struct PprofFile {
    pub(super) profile: messages::Profile,
    bytes: Vec<u8>,
    /// Where each sample is in `bytes`.
    samples: Vec<Range<usize>>,
}

/// One field of the outermost message, as ranges of the unpacked bytes.
struct TopField {
    number: u32,
    whole: Range<usize>,
    /// The part after the key and the length, if the field is a message or a string.
    content: Option<Range<usize>>,
}

impl PprofFile {
    /// Whether these may be the first bytes of a pprof file, packed or not. The format has no magic number.
    pub(crate) fn may_start_with(start: [u8; 8]) -> bool {
        /// The keys of the fields that writers put first: a type, a sample, a string, the time, or the type of periods.
        const FIRST_KEYS: [u8; 5] = [0x0a, 0x12, 0x32, 0x48, 0x5a];
        // Text has such bytes too, and so has the magic number of a big-endian recording.
        start.starts_with(&GZIP_MAGIC)
            || (FIRST_KEYS.contains(&start[0]) && !start[1..].iter().all(u8::is_ascii_graphic))
    }

    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let mut file = BufReader::new(open_regular(path).map_err(|error| error.to_string())?);
        let is_packed = file.fill_buf().map_err(|error| error.to_string())?.starts_with(&GZIP_MAGIC);
        let contents: Box<dyn Read> =
            if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut bytes = Vec::new();
        let read = contents.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
        read.map_err(|error| format!("cannot be unpacked beyond byte {}: {error}", bytes.len()))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(format!("unpacks to more than {} MiB", LARGEST_FILE >> 20));
        }
        Self::decode(bytes)
    }

    fn decode(bytes: Vec<u8>) -> Result<Self, String> {
        let mut profile = messages::Profile::default();
        let mut samples = Vec::new();
        let mut entries = 0;
        let mut offset = 0;
        while offset < bytes.len() {
            let malformed = |error| not_pprof(format_args!("at unpacked byte {offset}: {error}"));
            let field = field_at(&bytes, offset).map_err(malformed)?;
            if field.whole.len() > LARGEST_ENTRY {
                return Err(format!(
                    "has an entry of more than {} MiB at unpacked byte {offset}",
                    LARGEST_ENTRY >> 20
                ));
            }
            if field.number == SAMPLE_FIELD
                && let Some(sample) = field.content
            {
                samples.push(sample);
            } else {
                let known_locations = profile.location.len();
                let known_comments = profile.comment.len();
                profile.merge(&bytes[field.whole.clone()]).map_err(malformed)?;
                entries += profile.comment.len() - known_comments;
                let new_locations = &profile.location[known_locations..];
                entries += 1 + new_locations.iter().map(|location| location.line.len()).sum::<usize>();
            }
            if samples.len() > MOST_SAMPLES {
                return Err(format!("has more than {MOST_SAMPLES} samples"));
            }
            if entries > MOST_ENTRIES {
                return Err(format!("has more than {MOST_ENTRIES} locations, lines, functions and strings"));
            }
            offset = field.whole.end;
        }
        if profile.sample_type.is_empty() {
            return Err(not_pprof("it has no sample type"));
        }
        if profile.string_table.iter().map(String::len).sum::<usize>() > MOST_TEXT {
            return Err(format!("has more than {} MiB of strings", MOST_TEXT >> 20));
        }
        Ok(Self { profile, bytes, samples })
    }

    pub(super) fn samples(&self) -> impl Iterator<Item = Result<messages::Sample, String>> {
        self.samples.iter().map(|range| {
            let malformed = |error| not_pprof(format_args!("at unpacked byte {}: {error}", range.start));
            messages::Sample::decode(&self.bytes[range.clone()]).map_err(malformed)
        })
    }

    /// The time that the file covers, in nanoseconds since 1970. The range is never empty.
    pub(crate) fn times(&self) -> Range<u64> {
        let start = self.profile.time_nanos.max(0) as u64;
        let length = self.profile.duration_nanos.max(0) as u64;
        start..start + length.max(1)
    }
}

fn not_pprof(cause: impl std::fmt::Display) -> String {
    format!("is no pprof file ({cause}); unpack an archive with tar first")
}

fn field_at(bytes: &[u8], offset: usize) -> Result<TopField, DecodeError> {
    let mut rest = &bytes[offset..];
    let (number, kind) = decode_key(&mut rest)?;
    let mut length = None;
    if kind == WireType::LengthDelimited {
        // `skip_field` reads the length again, so this reads from a copy of the slice.
        let mut copy = rest;
        length = Some(decode_varint(&mut copy)?);
    }
    skip_field(kind, number, &mut rest, DecodeContext::default())?;
    let end = bytes.len() - rest.len();
    Ok(TopField { number, whole: offset..end, content: length.map(|length| end - length as usize..end) })
}
