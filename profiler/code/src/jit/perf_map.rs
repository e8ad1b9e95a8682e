//! `/tmp/perf-PID.map`: one function a line, as `START SIZE NAME` in hexadecimal, with no times or code.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitdump_format::PerfMapLine;
use jitperf_target::contents;

use super::function::FunctionSource;
use super::{Change, CodeLog, Effect, JitFunction, MAX_CODE_SIZE};
use crate::{Finding, Occurrences, Problem};

/// A map that is larger, or has grown by more since it was last read, is refused.
const MAX_UNREAD_SIZE: u64 = 1 << 30;
/// A growing map is read in pieces of this size. A longer line is not understood.
const PIECE_SIZE: u64 = 4 << 20;

/// Turns a perf map's lines into [`Change`]s.
pub struct PerfMapReader {
    path: PathBuf,
    /// The file, as long as it is being followed.
    file: Option<File>,
    /// The ELF machine of the process.
    machine: u16,
    /// Where the first line that has not been read starts.
    position: u64,
    is_behind: bool,
    malformed: Occurrences,
    /// Why the map is read no further.
    failure: Option<io::Error>,
}

impl PerfMapReader {
    /// The bytes for [`PerfMapReader::whole`].
    pub fn contents(file: &File) -> io::Result<Bytes> {
        contents::copy(file, MAX_UNREAD_SIZE)
    }

    /// Reads a map that is finished. `path` is only used in findings.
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
            malformed: Occurrences::default(),
            failure: None,
        }
    }

    fn parse(&mut self, bytes: &Bytes) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut offset = 0;
        for line in bytes.split(is_line_end) {
            match PerfMapLine::parse(line) {
                PerfMapLine::Function { address: start, size, name } if size <= MAX_CODE_SIZE as u64 => {
                    // The name of a growing map is copied, so that it does not keep its whole piece in memory.
                    let name = if self.file.is_some() {
                        Bytes::copy_from_slice(name)
                    } else {
                        bytes.slice_ref(name)
                    };
                    let function = JitFunction::new(
                        size as u32,
                        FunctionSource::PerfMap { name, machine: self.machine },
                    );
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
        let end = contents::size_within(file, self.position + MAX_UNREAD_SIZE)?;
        self.is_behind = end == 0;
        while let Some(file) = &self.file
            && self.position < end
        {
            let piece = contents::copy_range(file, self.position..end.min(self.position + PIECE_SIZE))?;
            let is_last_piece = (piece.len() as u64) < PIECE_SIZE;
            // How much of the piece to parse now. An unfinished line waits for the next read, if there will be one.
            let usable = match piece.iter().rposition(is_line_end) {
                _ if is_last_piece && is_last => piece.len(),
                Some(line_end) => line_end + 1,
                None if is_last_piece => 0,
                None => piece.len(),
            };
            changes.append(&mut self.parse(&piece.slice(..usable)));
            if is_last_piece {
                self.is_behind = usable < piece.len();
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
        let mut findings = Vec::new();
        if let Some(finding) =
            std::mem::take(&mut self.malformed).finding(&self.path, Problem::MalformedLines)
        {
            findings.push(finding);
        }
        if let Some(error) = self.failure.take() {
            findings.push(Finding::new(&self.path, self.position, Problem::Unreadable(error)));
        }
        findings
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
