//! Opens a recording in any of its three forms: a file, a pipe's output, or a directory.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_target::contents::{Contents, open_regular};

use crate::header::{self, Header};
use crate::stream::Stream;
use crate::{Error, Features, MAGIC, Schema, features};

type Result<T> = std::result::Result<T, Error>;

/// A recording whose header has been read. [`Recording::scan`] and [`Recording::rounds`] give its records.
pub struct Recording {
    pub path: PathBuf,
    pub schema: Schema,
    pub features: Features,
    /// One for each file.
    pub(crate) streams: Vec<Stream>,
    /// See [`Header::unfinished_at`].
    pub(crate) unfinished_at: Option<u64>,
    pub(crate) is_pipe: bool,
}

impl Recording {
    /// The path `-` stands for standard input.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::of(path, spool(io::stdin().lock()).map_err(Error::io(path))?);
        }
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        if metadata.is_file() {
            Self::of(path, read_file(path)?)
        } else if metadata.is_dir() {
            Self::open_directory(path)
        } else {
            Self::of(path, File::open(path).and_then(spool).map_err(Error::io(path))?)
        }
    }

    /// `perf record --threads` writes the header to `data`, and more records to `data.0`, `data.1` and so on.
    fn open_directory(path: &Path) -> Result<Self> {
        let main_file = path.join("data");
        let mut recording = Self::of(&main_file, read_file(&main_file)?)?;
        recording.path = path.to_owned();
        if recording.features.0.contains_key(&features::DIR_FORMAT) {
            let parts = (0..).map(|number| path.join(format!("data.{number}")));
            for part in parts.take_while(|part| part.exists()) {
                let contents = read_file(&part)?;
                recording.streams.push(Stream::whole(part, contents));
            }
        }
        Ok(recording)
    }

    /// Reads a recording that is in memory. The path is only for messages.
    pub fn parse(path: &Path, bytes: Bytes) -> Result<Self> {
        Self::of(path, bytes.into())
    }

    /// The path and the bytes of each file of the recording.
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
        let is_pipe = header::is_pipe(bytes);
        let Header { mut attrs, features, data, unfinished_at } =
            if is_pipe { Header::of_pipe(bytes) } else { Header::of_file(path, bytes)? };
        if let [attr] = &mut attrs[..]
            && attr.may_be_from_first_recorder()
            && features.epoch_offset().is_some()
        {
            *attr = attr.resolved();
        }
        let Some(schema) = Schema::new(attrs) else {
            return Err(Error::header(
                path,
                header::ATTR_SIZE_AT as u64,
                "the recording describes no events",
            ));
        };
        let streams = vec![Stream { path: path.to_owned(), contents, data }];
        Ok(Self { path: path.to_owned(), schema, features, streams, unfinished_at, is_pipe })
    }
}

fn read_file(path: &Path) -> Result<Contents> {
    open_regular(path).and_then(|file| Contents::of(&file)).map_err(Error::io(path))
}

/// Saves what comes from a pipe in a temporary file, because a recording is read twice. Input that does not start
/// like a recording may be endless, so the rest of it is left unread.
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
