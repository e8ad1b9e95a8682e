//! `/tmp/perf-PID.map`: one function a line, as `START SIZE NAME` in hexadecimal, with no times or code.

use std::fs::File;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitdump_format::PerfMapLine;
use jitperf_perf_data::contents;

use super::function::Source;
use super::{Change, CodeLog, Effect, Function, MAX_CODE_SIZE};
use crate::{Finding, Problem, Tally};

pub struct PerfMapReader {
    path: PathBuf,
    file: Option<File>,
    machine: u16,
    /// Where the first line that has not been read starts.
    position: u64,
    is_behind: bool,
    malformed: Tally,
}

impl PerfMapReader {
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
}

impl CodeLog for PerfMapReader {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, is_last: bool) -> Vec<Change> {
        let read = |file: &File| {
            contents::copy_range(file, self.position..file.metadata()?.len().max(self.position))
        };
        let Some(Ok(bytes)) = self.file.as_ref().map(read) else { return Vec::new() };
        let whole =
            if is_last { bytes.len() } else { bytes.iter().rposition(is_line_end).map_or(0, |end| end + 1) };
        self.is_behind = whole < bytes.len() || self.position + whole as u64 == 0;
        self.parse(&bytes.slice(..whole))
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn pid(&self) -> Option<u32> {
        None
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.malformed).finding(&self.path, Problem::MalformedLines).into_iter().collect()
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
