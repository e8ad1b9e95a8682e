//! Writes messages, without allocating.

use super::{
    ARRAY_HEADER_SIZE, CODE, CodeHeader, DUMP_PIECE, LABEL, LARGEST_MESSAGE, RECORD_KIND, THREAD_NAME, WALK,
    WalkEntry, WalkOutcome,
};
use crate::{SampleMoment, SampledThread, SendMessage};

/// Makes one message at a time, in a buffer that has room for the largest.
///
/// Call one of the `start_` methods, add what the variant needs, and call [`finish`](Self::finish).
pub struct MessageBuilder(Vec<u8>);

impl Default for MessageBuilder {
    fn default() -> Self {
        Self(Vec::with_capacity(LARGEST_MESSAGE))
    }
}

impl MessageBuilder {
    /// Starts a [`CodeDescription`](super::CodeDescription). Add three arrays: the name, the file and the line table.
    pub fn start_code(&mut self, header: CodeHeader<'_>) {
        let CodeHeader { id, runtime, line_format, first_line, last_line, start, size } = header;
        let runtime = runtime.bytes().rev().fold(0, |word, letter| word << 8 | u64::from(letter));
        self.start(
            CODE,
            &[id, runtime, line_format.into(), first_line as u64, last_line.into(), start, size.into()],
        );
    }

    /// Sends a jitdump of the code that a walker has found in a process, in as many [pieces](super::DumpPiece) as it takes.
    pub fn send_dump(&mut self, pid: u32, time: u64, dump: &[u8], send: &mut SendMessage<'_>) -> Option<()> {
        let mut offset = 0;
        while offset < dump.len() {
            self.start(DUMP_PIECE, &[pid.into(), time, offset as u64, dump.len() as u64]);
            let piece = self.add_array(1, (dump.len() - offset) as u64);
            piece.copy_from_slice(&dump[offset..][..piece.len()]);
            offset += piece.len();
            send(self.finish())?;
        }
        Some(())
    }

    /// Makes a [`Label`](super::Label). `name` has code points of `width` bytes each, and may be empty.
    pub fn label(&mut self, id: u64, kind: &str, width: u8, name: &[u8]) -> &[u8] {
        self.start(LABEL, &[id]);
        for (width, text) in [(1, kind.as_bytes()), (width, name)] {
            let room = self.add_array(width, (text.len() / usize::from(width)) as u64);
            room.copy_from_slice(&text[..room.len()]);
        }
        self.finish()
    }

    /// Starts a message that names a thread. Add one array: the name.
    pub fn start_thread_name(&mut self, thread: SampledThread, time: u64) {
        self.start(THREAD_NAME, &[thread.pid.into(), thread.tid.into(), time]);
    }

    /// Starts a [`Walk`](super::Walk). Add at most [`MOST_ENTRIES`](super::MOST_ENTRIES) entries, innermost first.
    pub fn start_walk(&mut self, tid: u32, moment: SampleMoment, end_time: u64, outcome: WalkOutcome) {
        let SampleMoment { time, instruction_pointer, stack_pointer } = moment;
        self.start(WALK, &[tid.into(), end_time, time, instruction_pointer, stack_pointer, outcome as u64]);
    }

    /// Makes a whole walk without frames. It marks the time from `start` to `end_time` as the walker's, and so also any
    /// sample of that time.
    pub fn walk_between(&mut self, tid: u32, start: SampleMoment, end_time: u64) -> &[u8] {
        self.start_walk(tid, start, end_time, WalkOutcome::Dropped);
        self.finish()
    }

    fn start(&mut self, variant: u16, words: &[u64]) {
        self.0.clear();
        self.0.extend(RECORD_KIND.to_le_bytes());
        self.0.extend(variant.to_le_bytes());
        // `finish` fills in the size.
        self.0.extend([0, 0]);
        for word in words {
            self.0.extend(word.to_le_bytes());
        }
    }

    /// Adds an array of `count` elements, or of as many as fit. Returns its bytes for the caller to fill.
    pub fn add_array(&mut self, element_width: u8, count: u64) -> &mut [u8] {
        let start = self.0.len() + ARRAY_HEADER_SIZE;
        let room = (LARGEST_MESSAGE - start) as u64;
        let size = count.saturating_mul(element_width.into()).min(room) as u16;
        self.0.push(element_width);
        self.0.extend(size.to_le_bytes());
        self.0.resize(start + usize::from(size), 0);
        &mut self.0[start..]
    }

    #[inline]
    pub fn add_entry(&mut self, entry: WalkEntry) {
        self.0.extend(entry.encode());
    }

    /// Pads the message, and returns its bytes.
    pub fn finish(&mut self) -> &[u8] {
        let size = self.0.len().next_multiple_of(8);
        self.0.resize(size, 0);
        self.0[6..8].copy_from_slice(&(size as u16).to_le_bytes());
        &self.0
    }
}
