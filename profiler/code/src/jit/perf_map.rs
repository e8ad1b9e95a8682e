//! `/tmp/perf-PID.map`: one function a line, as `START SIZE NAME` in hexadecimal, with no times or code.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitdump_format::PerfMapLine;
use jitperf_target::contents;

use super::function::Source;
use super::{Change, CodeLog, Effect, Function, MAX_CODE_SIZE};
use crate::{Finding, Problem, Tally};

/// A map that is larger, or has grown by more since it was last read, is refused.
const LARGEST: u64 = 1 << 30;
/// A growing map is read in pieces of this size. A longer line is not understood.
const PIECE: u64 = 4 << 20;

pub struct PerfMapReader {
    path: PathBuf,
    file: Option<File>,
    machine: u16,
    /// Where the first line that has not been read starts.
    position: u64,
    is_behind: bool,
    malformed: Tally,
    /// Why it is read no further.
    failure: Option<io::Error>,
}

impl PerfMapReader {
    /// The bytes for [`PerfMapReader::whole`].
    pub fn contents(file: &File) -> io::Result<Bytes> {
        contents::copy(file, LARGEST)
    }

    pub fn whole(path: &Path, bytes: &Bytes, machine: u16) -> (Self, Vec<Change>) {
        let mut reader = Self::new(path, None, machine);
        let changes = reader.parse(bytes);
        (reader, changes)
    }

    /// Follows the map of a running process.
    pub fn growing(path: &Path, file: File, machine: u16) -> Self {
        Self::new(path, Some(file), machine)
    }

    fn new(path: &Path, file: Option<File>, machine: u16) -> Self {
        Self {
            path: path.to_owned(),
            file,
            machine,
            position: 0,
            is_behind: true,
            malformed: Tally::default(),
            failure: None,
        }
    }

    fn parse(&mut self, bytes: &Bytes) -> Vec<Change> {
        let (mut offset, mut changes) = (0, Vec::new());
        for line in bytes.split(is_line_end) {
            match PerfMapLine::parse(line) {
                PerfMapLine::Function { address: start, size, name } if size <= MAX_CODE_SIZE as u64 => {
                    // A name that lives on must not keep all that was read with it.
                    let name = if self.file.is_some() {
                        Bytes::copy_from_slice(name)
                    } else {
                        bytes.slice_ref(name)
                    };
                    let function =
                        Function::new(size as u32, Source::PerfMap { name, machine: self.machine });
                    changes.push(Change { time: 0, pid: 0, effect: Effect::Name { start, function } });
                }
                PerfMapLine::Blank => {}
                _ => self.malformed.add(self.position + offset as u64),
            }
            offset += line.len() + 1;
        }
        self.position += bytes.len() as u64;
        changes
    }

    fn read_on(&mut self, is_last: bool, changes: &mut Vec<Change>) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let end = contents::size_within(file, self.position + LARGEST)?;
        self.is_behind = end == 0;
        while let Some(file) = self.file.as_ref().filter(|_| self.position < end) {
            let piece = contents::copy_range(file, self.position..end.min(self.position + PIECE))?;
            let is_rest = (piece.len() as u64) < PIECE;
            let whole = match piece.iter().rposition(is_line_end) {
                _ if is_rest && is_last => piece.len(),
                Some(line_end) => line_end + 1,
                None if is_rest => 0,
                None => piece.len(),
            };
            changes.append(&mut self.parse(&piece.slice(..whole)));
            if is_rest {
                self.is_behind = whole < piece.len();
                break;
            }
        }
        Ok(())
    }
}

impl CodeLog for PerfMapReader {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, is_last: bool) -> Vec<Change> {
        let mut changes = Vec::new();
        if let Err(error) = self.read_on(is_last, &mut changes) {
            self.failure = Some(error);
            self.file = None;
            self.is_behind = false;
        }
        changes
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn pid(&self) -> Option<u32> {
        None
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let malformed = std::mem::take(&mut self.malformed).finding(&self.path, Problem::MalformedLines);
        let failure = self
            .failure
            .take()
            .map(|error| Finding::new(&self.path, self.position, Problem::Unreadable(error)));
        malformed.into_iter().chain(failure).collect()
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
