//! Opens a recording in any of its three forms: a file, a pipe's output, or a directory.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use super::cursor::Cursor;
use super::{Attr, Events, FILE_HEADER_SIZE, Features, MAGIC, Record, Stream, features, kind};
use crate::contents::Contents;
use crate::error::{InFile, Result};
use crate::{Error, Finding};

const PIPE_HEADER_SIZE: usize = 16;

pub(crate) struct Recording {
    pub(crate) path: PathBuf,
    pub(crate) events: Events,
    pub(crate) features: Features,
    pub(crate) streams: Vec<Stream>,
    /// What is wrong with the header.
    pub(crate) findings: Vec<Finding>,
    is_pipe: bool,
}

impl Recording {
    /// `-` is standard input.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::parse(path, spool(io::stdin().lock()).in_file(path)?);
        }
        let metadata = fs::metadata(path).in_file(path)?;
        if metadata.is_file() {
            return Self::parse(path, Contents::open(path).in_file(path)?);
        } else if !metadata.is_dir() {
            return Self::parse(path, File::open(path).and_then(spool).in_file(path)?);
        }
        let header = path.join("data");
        let mut recording = Self::parse(&header, Contents::open(&header).in_file(&header)?)?;
        recording.path = path.to_owned();
        if recording.features.0.contains_key(&features::DIR_FORMAT) {
            for part in
                (0..).map(|number| path.join(format!("data.{number}"))).take_while(|part| part.exists())
            {
                let contents = Contents::open(&part).in_file(&part)?;
                recording.streams.push(Stream::whole(part, contents));
            }
        }
        Ok(recording)
    }

    pub(crate) fn parse(path: &Path, contents: Contents) -> Result<Self> {
        if !contents.starts_with(MAGIC) {
            let cause = match contents.first_chunk() {
                None if contents.is_empty() => "the file is empty",
                Some(b"2ELIFREP") => "recordings from big-endian machines are not supported",
                _ => "not a perf recording: it does not start with PERFILE2",
            };
            return Err(Error::at(path, 0, cause));
        }
        let is_pipe = Cursor::at(&contents, 8).u64() == Some(PIPE_HEADER_SIZE as u64);
        let mut stream = Stream::whole(path.to_owned(), contents);
        let mut findings = Vec::new();
        let (attrs, features) =
            if is_pipe { pipe_header(&mut stream) } else { file_header(&mut stream, &mut findings)? };
        let events =
            Events::new(attrs).ok_or_else(|| Error::at(path, 16, "the recording describes no events"))?;
        Ok(Self { path: path.to_owned(), events, features, streams: vec![stream], findings, is_pipe })
    }

    /// Visits every record of the data, and returns the damage that it met.
    pub(crate) fn for_each(
        &self,
        mut progress: impl FnMut(f64),
        mut visit: impl FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<Vec<Finding>> {
        let total: usize = self.streams.iter().map(|stream| stream.data.end).sum();
        let (mut ordinal, mut done, mut damage) = (0, 0, Vec::new());
        for stream in &self.streams {
            damage.extend(stream.for_each(&mut ordinal, &mut |record| {
                if record.ordinal % 1024 == 0 {
                    progress((done + record.offset) as f64 / total as f64);
                }
                let in_header = matches!(
                    record.kind,
                    kind::HEADER_ATTR | kind::HEADER_FEATURE | kind::HEADER_TRACING_DATA
                );
                if self.is_pipe && in_header { Ok(()) } else { visit(record) }
            })?);
            done += stream.data.end as u64;
        }
        Ok(damage)
    }
}

/// A recording is read more than once, so a pipe's is saved first.
fn spool(mut pipe: impl Read) -> io::Result<Contents> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    file.rewind()?;
    Contents::of(&file)
}

/// The section whose offset and size stand at `at`.
fn section(file: &[u8], at: usize) -> Option<&[u8]> {
    let mut entry = Cursor::at(file, at);
    let (offset, size) = (entry.u64()?, entry.u64()?);
    Cursor(file.get(usize::try_from(offset).ok()?..)?).take(size)
}

fn file_header(stream: &mut Stream, findings: &mut Vec<Finding>) -> Result<(Vec<Attr>, Features)> {
    let (file, path) = (&*stream.contents, &stream.path);
    let header = file
        .get(..FILE_HEADER_SIZE)
        .ok_or_else(|| Error::at(path, file.len() as u64, "the header is cut off"))?;
    let word =
        |at| Cursor::at(header, at).u64().and_then(|word| usize::try_from(word).ok()).unwrap_or(usize::MAX);

    let entry_size = word(16);
    let table = section(file, 24).filter(|_| (Attr::SMALLEST_SIZE + 16..=4096).contains(&entry_size));
    let table = table
        .ok_or_else(|| Error::at(path, 16, "the table of events is cut off or has an impossible size"))?;
    // Sections do not overlap, so all that is copied from them fits in the file.
    let mut budget = file.len();
    let mut next_section = |at| {
        let bytes = section(file, at)?;
        budget = budget.checked_sub(bytes.len())?;
        Some(bytes)
    };
    let mut attrs = Vec::new();
    for (index, entry) in table.chunks_exact(entry_size).enumerate() {
        let at = word(24) + (index + 1) * entry_size - 16;
        let ids = next_section(at)
            .ok_or_else(|| Error::at(path, at as u64, "an event's ids lie outside the file"))?;
        attrs.push(Attr::new(&entry[..entry_size - 16], ids));
    }

    let (start, end) = (word(40), word(40).saturating_add(word(48)));
    if start > file.len() {
        return Err(Error::at(path, 40, "the data starts beyond the end of the file"));
    }
    let mut features = Features::default();
    let mut entries = (end..file.len()).step_by(16);
    let complete =
        (0..=u8::MAX).filter(|bit| header[72 + usize::from(bit / 8)] >> (bit % 8) & 1 == 1).all(|feature| {
            let bytes = entries.next().and_then(&mut next_section);
            bytes.map(|bytes| features.0.insert(feature, bytes.to_vec())).is_some()
        });
    if !complete || end > file.len() {
        let cause = "the recording is unfinished or cut off; what is there was used";
        let offset = if start == end { 48 } else { file.len() as u64 };
        findings.push(
            Finding::fault(path, cause, "stop perf with Ctrl-C, not SIGKILL, and check for a full disk")
                .at(offset),
        );
    }
    // perf writes the size of the data last, so a killed perf leaves it at 0.
    stream.data = start..if start == end && !complete { file.len() } else { end.min(file.len()) };
    Ok((attrs, features))
}

/// In a pipe, what would be the header comes as records.
fn pipe_header(stream: &mut Stream) -> (Vec<Attr>, Features) {
    stream.data.start = PIPE_HEADER_SIZE;
    let (mut attrs, mut features) = (Vec::new(), Features::default());
    let mut rest = &stream.contents[PIPE_HEADER_SIZE..];
    while let Some(record) = Record::parse(rest, 0, 0) {
        rest = &rest[record.bytes.len()..];
        let mut body = Cursor(record.body());
        match record.kind {
            kind::HEADER_ATTR => {
                let size = Cursor::at(body.0, 4).u32().filter(|&size| size as usize >= Attr::SMALLEST_SIZE);
                attrs.extend(
                    size.and_then(|size| body.take(size.into())).map(|bytes| Attr::new(bytes, body.0)),
                );
            }
            // The list ends with a feature that has no bytes and no meaning.
            kind::HEADER_FEATURE => {
                let feature =
                    body.u64().and_then(|feature| u8::try_from(feature).ok()).filter(|_| !body.0.is_empty());
                features.0.extend(feature.map(|feature| (feature, body.0.to_vec())));
            }
            kind::HEADER_TRACING_DATA => {
                let size = Cursor::at(record.bytes, 6).u16().unwrap_or(0);
                features.0.insert(features::TRACING_DATA, record.bytes[size.into()..].to_vec());
            }
            _ => {}
        }
    }
    (attrs, features)
}
