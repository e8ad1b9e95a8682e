//! Opens a recording in any of its three forms: a file, a pipe's output, or a directory.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_target::contents::{Contents, open_regular};

use crate::cursor::Cursor;
use crate::stream::Stream;
use crate::{Attr, Error, FILE_HEADER_SIZE, Features, MAGIC, Schema, features, kind, record};

type Result<T> = std::result::Result<T, Error>;

const PIPE_HEADER_SIZE: usize = 16;

pub struct Recording {
    pub path: PathBuf,
    pub schema: Schema,
    pub features: Features,
    pub(crate) streams: Vec<Stream>,
    /// Where the header's promises are not kept.
    pub(crate) unfinished_at: Option<u64>,
    pub(crate) is_pipe: bool,
}

impl Recording {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let read =
            |path: &Path| open_regular(path).and_then(|file| Contents::of(&file)).map_err(Error::io(path));
        if path == Path::new("-") {
            return Self::of(path, spool(io::stdin().lock()).map_err(Error::io(path))?);
        }
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        if metadata.is_file() {
            return Self::of(path, read(path)?);
        } else if !metadata.is_dir() {
            return Self::of(path, File::open(path).and_then(spool).map_err(Error::io(path))?);
        }
        let header = path.join("data");
        let mut recording = Self::of(&header, read(&header)?)?;
        recording.path = path.to_owned();
        if recording.features.0.contains_key(&features::DIR_FORMAT) {
            for part in
                (0..).map(|number| path.join(format!("data.{number}"))).take_while(|part| part.exists())
            {
                let contents = read(&part)?;
                recording.streams.push(Stream::whole(part, contents));
            }
        }
        Ok(recording)
    }

    pub fn parse(path: &Path, bytes: Bytes) -> Result<Self> {
        Self::of(path, bytes.into())
    }

    /// Each of its files, with its bytes.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Bytes)> {
        self.streams.iter().map(|stream| (&*stream.path, &stream.contents.bytes))
    }

    fn of(path: &Path, contents: Contents) -> Result<Self> {
        let bytes = &contents.bytes;
        if !bytes.starts_with(MAGIC) {
            let cause = match bytes.first_chunk() {
                None if bytes.is_empty() => "the file is empty",
                Some(b"2ELIFREP") => "recordings from big-endian machines are not supported",
                _ => "not a perf recording: it does not start with PERFILE2",
            };
            return Err(Error::header(path, 0, cause));
        }
        let is_pipe = Cursor::at(bytes, 8).u64() == Some(PIPE_HEADER_SIZE as u64);
        let mut stream = Stream::whole(path.to_owned(), contents);
        let mut unfinished_at = None;
        let (mut attrs, features) =
            if is_pipe { pipe_header(&mut stream) } else { file_header(&mut stream, &mut unfinished_at)? };
        if let [attr] = &mut attrs[..]
            && attr.may_be_from_first_recorder()
            && features.epoch_offset().is_some()
        {
            *attr = attr.resolved();
        }
        let schema =
            Schema::new(attrs).ok_or_else(|| Error::header(path, 16, "the recording describes no events"))?;
        Ok(Self { path: path.to_owned(), schema, features, streams: vec![stream], unfinished_at, is_pipe })
    }
}

/// A recording is read twice, so a pipe's is saved first. Anything else may be endless, and is left unread.
fn spool(mut pipe: impl Read) -> io::Result<Contents> {
    let mut start = Vec::new();
    pipe.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
    if start != MAGIC {
        return Ok(Bytes::from(start).into());
    }
    let mut file = tempfile::tempfile()?;
    file.write_all(&start)?;
    io::copy(&mut pipe, &mut file)?;
    Contents::of(&file)
}

fn attr(bytes: &[u8], ids: &[u8]) -> Attr {
    Attr::new(bytes, ids.as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)).collect())
}

/// The section whose offset and size stand at `at`.
fn section(file: &[u8], at: usize) -> Option<&[u8]> {
    let mut entry = Cursor::at(file, at);
    let (offset, size) = (entry.u64()?, entry.u64()?);
    Cursor(file.get(usize::try_from(offset).ok()?..)?).take(size)
}

fn file_header(stream: &mut Stream, unfinished_at: &mut Option<u64>) -> Result<(Vec<Attr>, Features)> {
    let (file, path) = (&*stream.contents.bytes, &stream.path);
    let header = file
        .get(..FILE_HEADER_SIZE)
        .ok_or_else(|| Error::header(path, file.len() as u64, "the header is cut off"))?;
    let word =
        |at| Cursor::at(header, at).u64().and_then(|word| usize::try_from(word).ok()).unwrap_or(usize::MAX);

    let entry_size = word(16);
    let table = section(file, 24).filter(|_| (Attr::SMALLEST_SIZE + 16..=4096).contains(&entry_size));
    let table = table
        .ok_or_else(|| Error::header(path, 16, "the table of events is cut off or has an impossible size"))?;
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
            .ok_or_else(|| Error::header(path, at as u64, "an event's ids lie outside the file"))?;
        attrs.push(attr(&entry[..entry_size - 16], ids));
    }

    let (start, end) = (word(40), word(40).saturating_add(word(48)));
    if start > file.len() {
        return Err(Error::header(path, 40, "the data starts beyond the end of the file"));
    }
    let mut features = Features::default();
    let mut entries = (end..file.len()).step_by(16);
    let complete =
        (0..=u8::MAX).filter(|bit| header[72 + usize::from(bit / 8)] >> (bit % 8) & 1 == 1).all(|feature| {
            let bytes = entries.next().and_then(&mut next_section);
            bytes.map(|bytes| features.0.insert(feature, bytes.to_vec())).is_some()
        });
    if !complete || end > file.len() {
        *unfinished_at = Some(if start == end { 48 } else { file.len() as u64 });
    }
    // perf writes the size of the data last, so a killed perf leaves it at 0.
    stream.data = start..if start == end && !complete { file.len() } else { end.min(file.len()) };
    Ok((attrs, features))
}

/// In a pipe, what would be the header comes as records.
fn pipe_header(stream: &mut Stream) -> (Vec<Attr>, Features) {
    stream.data.start = PIPE_HEADER_SIZE;
    let (mut attrs, mut features) = (Vec::new(), Features::default());
    for record in record::split(&stream.contents.bytes[PIPE_HEADER_SIZE..]) {
        let mut body = Cursor::at(record, record::HEADER_SIZE);
        match Cursor(record).u32().unwrap_or(0) {
            kind::HEADER_ATTR => {
                let size = Cursor::at(body.0, 4).u32().filter(|&size| size as usize >= Attr::SMALLEST_SIZE);
                attrs.extend(size.and_then(|size| body.take(size.into())).map(|bytes| attr(bytes, body.0)));
            }
            // The list ends with a feature that has no bytes and no meaning.
            kind::HEADER_FEATURE => {
                let feature =
                    body.u64().and_then(|feature| u8::try_from(feature).ok()).filter(|_| !body.0.is_empty());
                features.0.extend(feature.map(|feature| (feature, body.0.to_vec())));
            }
            kind::HEADER_TRACING_DATA => {
                let size = Cursor::at(record, 6).u16().unwrap_or(0);
                features.0.insert(features::TRACING_DATA, record[size.into()..].to_vec());
            }
            _ => {}
        }
    }
    (attrs, features)
}
