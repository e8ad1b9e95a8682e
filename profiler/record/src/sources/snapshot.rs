//! Reads the stack of a blocked thread, and writes it as a sample like the kernel's.

use jitperf_perf_data::{Attr, Origin, SampleBuilder, State, Task, UserState};
use jitperf_runtimes::{BlockedThread, LockReader};
use jitperf_sampler::{MessageBuilder, STACK_IN_A_SAMPLE, SampledThread, Walk, WalkerMessage};
use jitperf_target::memory;

use super::interpreter::ProcessInterpreter;
use crate::clock;
use crate::halt::position::{Standstill, standstill};

/// The stack pointer and the instruction pointer, by perf's numbers. The stack pointer has the lower number.
const POINTER_REGISTERS: u64 = cfg_select! {
    target_arch = "aarch64" => 1 << 31 | 1 << 32,
    _ => 1 << 7 | 1 << 8,
};
/// The name of a lock is cut after so many characters.
const LONGEST_LOCK_NAME: usize = 200;

/// Where a blocked thread waits.
pub(super) struct Snapshot {
    task: Task,
    standstill: Standstill,
    stack: Vec<u8>,
    /// The walker's message with the interpreted frames. It is empty if there are none.
    walk: Vec<u8>,
    /// The lock that the thread waits for.
    pub(super) lock: Option<LockLabel>,
    /// The number of readers that the process had when the snapshot was taken.
    pub(super) reader_count: usize,
    /// The snapshot is true only if the thread did not run before this time.
    pub(super) finished_at: u64,
}

/// The message that makes a lock the innermost frame of a sample.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct LockLabel(pub(super) Vec<u8>);

impl LockLabel {
    pub(super) fn new(name: &str) -> Self {
        let (kind, class) = name.split_once(' ').unwrap_or((name, ""));
        let code_points: Vec<u8> = class
            .chars()
            .take(LONGEST_LOCK_NAME)
            .flat_map(|letter| u32::from(letter).to_le_bytes())
            .collect();
        Self(MessageBuilder::default().label(0, kind, 4, &code_points).to_vec())
    }
}

/// What can be asked of a process's runtime about a blocked thread.
pub(super) struct ThreadReaders<'a> {
    pub(super) interpreter: Option<&'a ProcessInterpreter>,
    pub(super) locks: Option<&'a mut Box<dyn LockReader>>,
}

impl ThreadReaders<'_> {
    pub(super) fn count(&self) -> usize {
        usize::from(self.interpreter.is_some()) + usize::from(self.locks.is_some())
    }
}

pub(super) struct StackReader {
    buffer: Vec<u8>,
}

impl StackReader {
    pub(super) fn new(stack_size: u32) -> Self {
        Self { buffer: vec![0; STACK_IN_A_SAMPLE.min(stack_size as usize)] }
    }

    /// A walker describes each piece of code only once, so its descriptions go to `out` at once, even if the snapshot
    /// is never written.
    pub(super) fn read(
        &mut self,
        task: Task,
        readers: ThreadReaders<'_>,
        out: &mut Vec<u8>,
    ) -> Option<Snapshot> {
        let standstill = standstill(task.tid)?;
        let size = memory::read(task.tid, standstill.position.stack_pointer, &mut self.buffer);
        let mut walk = Vec::new();
        if let Some(interpreter) = readers.interpreter {
            interpreter.walk(task, standstill.position, &mut |message| {
                match WalkerMessage::parse(message) {
                    Some(WalkerMessage::Walk(_)) => walk.extend_from_slice(message),
                    _ => out.extend_from_slice(message),
                }
                Some(())
            });
        }
        let stack = self.buffer[..size / 8 * 8].to_vec();
        let mut snapshot = Snapshot {
            task,
            standstill,
            stack,
            walk,
            lock: None,
            reader_count: readers.count(),
            finished_at: 0,
        };
        let wait = readers.locks.and_then(|locks| locks.wait_of(&snapshot.blocked_thread()));
        snapshot.lock = wait.map(|wait| LockLabel::new(&wait.name));
        snapshot.finished_at = clock::now();
        Some(snapshot)
    }
}

impl Snapshot {
    pub(super) fn blocked_thread(&self) -> BlockedThread {
        let thread = SampledThread::of_another_process(self.task.pid, self.task.tid);
        BlockedThread { thread, futex: self.standstill.futex }
    }

    /// Writes the walk that the samples at `time` share. It must come before them.
    pub(super) fn write_walk(&mut self, time: u64, out: &mut Vec<u8>) {
        if !self.walk.is_empty() {
            Walk::set_time(&mut self.walk, time);
            out.extend_from_slice(&self.walk);
        }
    }

    /// Writes a sample of this stack.
    pub(super) fn write_sample(&self, attr: &Attr, sample: SnapshotSample<'_>, out: &mut Vec<u8>) {
        let position = self.standstill.position;
        let user = UserState {
            is_32_bit: usize::BITS == 32,
            mask: POINTER_REGISTERS,
            registers: &[position.stack_pointer.to_le_bytes(), position.instruction_pointer.to_le_bytes()],
            stack: &self.stack,
        };
        SampleBuilder::new(attr, self.task, sample.time)
            .ip(position.instruction_pointer)
            .period(sample.period)
            .origin(Origin { state: sample.state, is_walked: !self.walk.is_empty(), is_unsampled: false })
            .user_state(user)
            .attachment(sample.lock.map_or(&[], |lock| &lock.0))
            .write(out);
    }
}

/// What a sample of a snapshot stands for.
pub(super) struct SnapshotSample<'a> {
    pub(super) state: State,
    pub(super) time: u64,
    pub(super) period: u64,
    pub(super) lock: Option<&'a LockLabel>,
}
