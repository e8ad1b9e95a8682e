//! Unpacks and decodes one pprof file. A few bytes of it can stand for gigabytes, so each step has a limit.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use jitperf_target::contents::open_regular;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost::{DecodeError, Message};

use super::messages::{Profile, SAMPLE_FIELD, Sample};

/// Unpacked.
const LARGEST_FILE: u64 = 256 << 20;
/// Of one sample, location or string.
const LARGEST_ENTRY: usize = 1 << 20;
const MOST_SAMPLES: usize = 4_000_000;
/// Of locations, their lines, functions, mappings and strings together.
const MOST_ENTRIES: usize = 4_000_000;
const MOST_TEXT: usize = 64 << 20;

/// One file.
pub(crate) struct Period {
    pub(super) profile: Profile,
    bytes: Vec<u8>,
    /// Where each sample is in `bytes`.
    samples: Vec<Range<usize>>,
}

/// One field of the outermost message, by its place in the file.
struct Field {
    number: u32,
    whole: Range<usize>,
    /// If it is a message or a string.
    content: Option<Range<usize>>,
}

impl Period {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let (file, mut bytes) = (open_regular(path).map_err(|error| error.to_string())?, Vec::new());
        let read = MultiGzDecoder::new(file).take(LARGEST_FILE + 1).read_to_end(&mut bytes);
        read.map_err(|error| format!("cannot be unpacked beyond byte {}: {error}", bytes.len()))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(format!("unpacks to more than {} MiB", LARGEST_FILE >> 20));
        }
        Self::decode(bytes)
    }

    fn decode(bytes: Vec<u8>) -> Result<Self, String> {
        let (mut profile, mut samples) = (Profile::default(), Vec::new());
        let (mut offset, mut entries) = (0, 0);
        while offset < bytes.len() {
            let malformed = |error| not_pprof(format_args!("at unpacked byte {offset}: {error}"));
            let field = field_at(&bytes, offset).map_err(malformed)?;
            if field.whole.len() > LARGEST_ENTRY {
                return Err(format!(
                    "has an entry of more than {} MiB at unpacked byte {offset}",
                    LARGEST_ENTRY >> 20
                ));
            }
            if let Some(sample) = field.content.filter(|_| field.number == SAMPLE_FIELD) {
                samples.push(sample);
            } else {
                let known = profile.location.len();
                let known_comments = profile.comment.len();
                profile.merge(&bytes[field.whole.clone()]).map_err(malformed)?;
                entries += profile.comment.len() - known_comments;
                entries += 1 + profile.location[known..].iter().map(|it| it.line.len()).sum::<usize>();
            }
            if samples.len() > MOST_SAMPLES {
                return Err(format!("has more than {MOST_SAMPLES} samples"));
            } else if entries > MOST_ENTRIES {
                return Err(format!("has more than {MOST_ENTRIES} locations, lines, functions and strings"));
            }
            offset = field.whole.end;
        }
        if profile.sample_type.is_empty() {
            return Err(not_pprof("it has no sample type"));
        } else if profile.string_table.iter().map(String::len).sum::<usize>() > MOST_TEXT {
            return Err(format!("has more than {} MiB of strings", MOST_TEXT >> 20));
        }
        Ok(Self { profile, bytes, samples })
    }

    pub(super) fn samples(&self) -> impl Iterator<Item = Result<Sample, String>> {
        self.samples.iter().map(|place| {
            let malformed = |error| not_pprof(format_args!("at unpacked byte {}: {error}", place.start));
            Sample::decode(&self.bytes[place.clone()]).map_err(malformed)
        })
    }

    /// In nanoseconds since 1970. It is never empty.
    pub(crate) fn times(&self) -> Range<u64> {
        let [start, length] =
            [self.profile.time_nanos, self.profile.duration_nanos].map(|time| time.max(0) as u64);
        start..start + length.max(1)
    }
}

fn not_pprof(cause: impl std::fmt::Display) -> String {
    format!("is no pprof file ({cause}); unpack an archive with tar first")
}

fn field_at(bytes: &[u8], offset: usize) -> Result<Field, DecodeError> {
    let mut rest = &bytes[offset..];
    let (number, kind) = decode_key(&mut rest)?;
    let length = if kind == WireType::LengthDelimited { Some(decode_varint(&mut { rest })?) } else { None };
    skip_field(kind, number, &mut rest, DecodeContext::default())?;
    let end = bytes.len() - rest.len();
    Ok(Field { number, whole: offset..end, content: length.map(|length| end - length as usize..end) })
}
