//! A function's name, file and lines, on their way from the VM's memory to the engine.

use jitperf_sampler::{CodeHeader, LONGEST_TEXT, MessageBuilder};

use crate::Memory;

/// So many runs fit in a message beside the longest name and file. Later bytecode gets no line.
const MOST_RUNS: usize = 7000;
/// A run is the offset at which it starts and its line, each in 32 bits.
const RUN_SIZE: usize = 8;

/// A VM fills this in. Its buffers never grow.
pub struct Description {
    name: Vec<u8>,
    file: Vec<u8>,
    runs: Vec<[u8; RUN_SIZE]>,
    /// The line of the last run.
    line: u32,
    /// The line on which the function ends, or 0.
    pub last_line: u32,
}

impl Description {
    pub(crate) fn new() -> Self {
        let text = || Vec::with_capacity(LONGEST_TEXT as usize);
        Self { name: text(), file: text(), runs: Vec::with_capacity(MOST_RUNS), line: 0, last_line: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.name.clear();
        self.file.clear();
        self.runs.clear();
        self.line = 0;
        self.last_line = 0;
    }

    /// Appends `length` bytes of the VM's memory to the name.
    pub fn read_name(&mut self, memory: &Memory, address: u64, length: u64) -> Option<()> {
        memory.read(address, extend(&mut self.name, length))
    }

    pub fn append_to_name(&mut self, text: &str) {
        let room = extend(&mut self.name, text.len() as u64);
        room.copy_from_slice(&text.as_bytes()[..room.len()]);
    }

    /// Appends `length` bytes of the VM's memory to the file's name.
    pub fn read_file(&mut self, memory: &Memory, address: u64, length: u64) -> Option<()> {
        memory.read(address, extend(&mut self.file, length))
    }

    /// Gives the line of the bytecode from `offset` on. Offsets must not decrease. Returns whether there is room for more.
    pub fn add_line(&mut self, offset: u32, line: u32) -> bool {
        if self.runs.len() < MOST_RUNS && line != self.line {
            // The last run reaches to the end of the bytecode, so it must not claim a line.
            self.line = if self.runs.len() + 1 == MOST_RUNS { 0 } else { line };
            self.runs.push((u64::from(offset) | u64::from(self.line) << 32).to_le_bytes());
        }
        self.runs.len() < MOST_RUNS
    }

    pub(crate) fn write(&self, header: CodeHeader<'_>, message: &mut MessageBuilder) {
        message.start_code(CodeHeader { last_line: self.last_line, ..header });
        for bytes in [&self.name[..], &self.file, self.runs.as_flattened()] {
            message.add_array(1, bytes.len() as u64).copy_from_slice(bytes);
        }
    }
}

/// Makes a text longer by `length` bytes, or by as many as fit, and returns those.
fn extend(text: &mut Vec<u8>, length: u64) -> &mut [u8] {
    let start = text.len();
    text.resize(length.saturating_add(start as u64).min(LONGEST_TEXT) as usize, 0);
    &mut text[start..]
}

/// Reads the line table of a message from this walker: each run's first offset, and its line.
pub fn line_runs(table: &[u8]) -> impl Iterator<Item = (u32, u32)> {
    let (runs, _rest) = table.as_chunks::<RUN_SIZE>();
    runs.iter().map(|&run| u64::from_le_bytes(run)).map(|run| (run as u32, (run >> 32) as u32))
}
