//! Reads what a recording says apart from its records: its events, its features and where its data lies.

use std::ops::Range;
use std::path::Path;

use crate::cursor::Cursor;
use crate::{Attr, Error, Features, features, kind, record};

pub(crate) const FILE_HEADER_SIZE: usize = 104;
const PIPE_HEADER_SIZE: usize = 16;
/// A section is given by two words: its offset and its size.
pub(crate) const SECTION_SIZE: usize = 16;

// Offsets in a file's header.
const HEADER_SIZE_AT: usize = 8;
/// The size of an entry in the table of events, which is an [`Attr`] and then the section with its ids.
pub(crate) const ATTR_SIZE_AT: usize = 16;
const ATTR_TABLE_AT: usize = 24;
const DATA_START_AT: usize = 40;
const DATA_SIZE_AT: usize = 48;
const FEATURE_BITS_AT: usize = 72;

const LARGEST_ATTR_ENTRY: usize = 4096;

pub(crate) struct Header {
    pub(crate) attrs: Vec<Attr>,
    pub(crate) features: Features,
    /// Where the records lie in the file.
    pub(crate) data: Range<usize>,
    /// The offset to report, if the header promises more than the file has.
    pub(crate) unfinished_at: Option<u64>,
}

/// Whether perf has written this recording to a pipe, where it could not go back to fill in a header.
pub(crate) fn is_pipe(file: &[u8]) -> bool {
    Cursor::at(file, HEADER_SIZE_AT).u64() == Some(PIPE_HEADER_SIZE as u64)
}

impl Header {
    pub(crate) fn of_file(path: &Path, file: &[u8]) -> Result<Self, Error> {
        if file.len() < FILE_HEADER_SIZE {
            return Err(Error::header(path, file.len() as u64, "the header is cut off"));
        }
        let mut reader = SectionReader { file, budget: file.len() };
        let attrs = reader.attrs(path)?;

        let start = number_at(file, DATA_START_AT);
        let end = start.saturating_add(number_at(file, DATA_SIZE_AT));
        if start > file.len() {
            return Err(Error::header(
                path,
                DATA_START_AT as u64,
                "the data starts beyond the end of the file",
            ));
        }
        let mut features = Features::default();
        let has_all_features = reader.add_features(end, &mut features).is_some();

        let mut header = Self { attrs, features, data: start..end.min(file.len()), unfinished_at: None };
        if start == end && !has_all_features {
            // perf writes the size of the data last, so a killed perf leaves the size at 0.
            header.data.end = file.len();
            header.unfinished_at = Some(DATA_SIZE_AT as u64);
        } else if end > file.len() || !has_all_features {
            header.unfinished_at = Some(file.len() as u64);
        }
        Ok(header)
    }

    /// In a pipe, the events and the features come as records.
    pub(crate) fn of_pipe(file: &[u8]) -> Self {
        let mut attrs = Vec::new();
        let mut features = Features::default();
        for record in record::split(&file[PIPE_HEADER_SIZE..]) {
            let mut body = Cursor::at(record, record::HEADER_SIZE);
            match Cursor(record).u32().unwrap_or(0) {
                kind::HEADER_ATTR => {
                    // An attribute has its type, and then its own size.
                    if let Some(size) = Cursor::at(body.0, 4).u32()
                        && size as usize >= Attr::SMALLEST_SIZE
                        && let Some(bytes) = body.take(size.into())
                    {
                        attrs.push(attr_with_ids(bytes, body.0));
                    }
                }
                kind::HEADER_FEATURE => {
                    // The list ends with a feature that has no bytes and no meaning.
                    if let Some(number) = body.u64()
                        && let Ok(feature) = u8::try_from(number)
                        && !body.0.is_empty()
                    {
                        features.0.insert(feature, body.0.to_vec());
                    }
                }
                kind::HEADER_TRACING_DATA => {
                    let size_without_data = Cursor::at(record, record::SIZE_AT).u16().unwrap_or(0);
                    features.0.insert(features::TRACING_DATA, record[size_without_data.into()..].to_vec());
                }
                _ => {}
            }
        }
        Self { attrs, features, data: PIPE_HEADER_SIZE..file.len(), unfinished_at: None }
    }
}

/// Reads the sections of a file whose header is all there.
struct SectionReader<'a> {
    file: &'a [u8],
    /// How many more bytes may be copied. True sections do not overlap, so together they fit in the file. Without
    /// this bound, a small file could name the same bytes many times and use up the memory.
    budget: usize,
}

impl<'a> SectionReader<'a> {
    /// The section whose offset and size stand at `entry_at`, for the caller to copy.
    fn take(&mut self, entry_at: usize) -> Option<&'a [u8]> {
        let bytes = section(self.file, entry_at)?;
        self.budget = self.budget.checked_sub(bytes.len())?;
        Some(bytes)
    }

    fn attrs(&mut self, path: &Path) -> Result<Vec<Attr>, Error> {
        let entry_size = number_at(self.file, ATTR_SIZE_AT);
        let possible_sizes = Attr::SMALLEST_SIZE + SECTION_SIZE..=LARGEST_ATTR_ENTRY;
        let Some(table) = section(self.file, ATTR_TABLE_AT).filter(|_| possible_sizes.contains(&entry_size))
        else {
            let cause = "the table of events is cut off or has an impossible size";
            return Err(Error::header(path, ATTR_SIZE_AT as u64, cause));
        };
        let table_at = number_at(self.file, ATTR_TABLE_AT);
        let attr_size = entry_size - SECTION_SIZE;
        let mut attrs = Vec::new();
        for (index, entry) in table.chunks_exact(entry_size).enumerate() {
            let ids_entry_at = table_at + index * entry_size + attr_size;
            let Some(ids) = self.take(ids_entry_at) else {
                return Err(Error::header(path, ids_entry_at as u64, "an event's ids lie outside the file"));
            };
            attrs.push(attr_with_ids(&entry[..attr_size], ids));
        }
        Ok(attrs)
    }

    /// Adds each feature that the header has a bit for. Gives `None` at the first feature that is missing.
    fn add_features(&mut self, table_at: usize, features: &mut Features) -> Option<()> {
        let mut entries = (table_at..self.file.len()).step_by(SECTION_SIZE);
        for feature in 0..=u8::MAX {
            let bits = self.file[FEATURE_BITS_AT + usize::from(feature / 8)];
            if bits & (1 << (feature % 8)) != 0 {
                let bytes = self.take(entries.next()?)?;
                features.0.insert(feature, bytes.to_vec());
            }
        }
        Some(())
    }
}

/// The word at an offset. A number too large for this machine becomes one that is too large for any file.
fn number_at(file: &[u8], offset: usize) -> usize {
    Cursor::at(file, offset).u64().and_then(|word| usize::try_from(word).ok()).unwrap_or(usize::MAX)
}

/// The section whose offset and size stand at `entry_at`.
fn section(file: &[u8], entry_at: usize) -> Option<&[u8]> {
    let mut entry = Cursor::at(file, entry_at);
    let offset = usize::try_from(entry.u64()?).ok()?;
    let size = entry.u64()?;
    Cursor(file.get(offset..)?).take(size)
}

fn attr_with_ids(bytes: &[u8], ids: &[u8]) -> Attr {
    let (ids, _) = ids.as_chunks();
    Attr::new(bytes, ids.iter().copied().map(u64::from_le_bytes).collect())
}
