//! Reads the stack of a blocked thread, and writes it as a sample like the kernel's.

use jitperf_perf_data::{Origin, SampleBuilder, State, Task, UserState};
use jitperf_sampler::{STACK_IN_A_SAMPLE, SampleMoment, Walk, WalkerMessage};
use jitperf_target::memory;

use super::timeline::WaitWriter;
use crate::clock;
use crate::halt::position::position;
use crate::sources::interpreter::ProcessInterpreter;

/// The stack pointer and the instruction pointer, by perf's numbers. The stack pointer has the lower number.
const POINTER_REGISTERS: u64 = cfg_select! {
    target_arch = "aarch64" => 1 << 31 | 1 << 32,
    _ => 1 << 7 | 1 << 8,
};

/// Where a blocked thread waits.
pub(super) struct Snapshot {
    position: SampleMoment,
    stack: Vec<u8>,
    /// The walker's message with the interpreted frames. It is empty if there are none.
    walk: Vec<u8>,
    /// The snapshot is true only if the thread did not run before this time.
    pub(super) finished_at: u64,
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
        interpreter: Option<&ProcessInterpreter>,
        out: &mut Vec<u8>,
    ) -> Option<Snapshot> {
        let position = position(task.tid)?;
        let size = memory::read(task.tid, position.stack_pointer, &mut self.buffer);
        let mut walk = Vec::new();
        if let Some(interpreter) = interpreter {
            interpreter.walk(task, position, &mut |message| {
                match WalkerMessage::parse(message) {
                    Some(WalkerMessage::Walk(_)) => walk.extend_from_slice(message),
                    _ => out.extend_from_slice(message),
                }
                Some(())
            });
        }
        let stack = self.buffer[..size / 8 * 8].to_vec();
        Some(Snapshot { position, stack, walk, finished_at: clock::now() })
    }
}

impl Snapshot {
    /// Writes the sample of a wait of `duration` that ends at `time`.
    pub(super) fn write(mut self, task: Task, time: u64, duration: u64, writer: &mut WaitWriter<'_>) {
        let is_walked = !self.walk.is_empty();
        if is_walked {
            Walk::set_time(&mut self.walk, time);
            writer.out.extend_from_slice(&self.walk);
        }
        let SampleMoment { stack_pointer, instruction_pointer, .. } = self.position;
        let user = UserState {
            is_32_bit: usize::BITS == 32,
            mask: POINTER_REGISTERS,
            registers: &[stack_pointer.to_le_bytes(), instruction_pointer.to_le_bytes()],
            stack: &self.stack,
        };
        SampleBuilder::new(writer.attr, task, time)
            .ip(instruction_pointer)
            .period(duration)
            .origin(Origin { state: State::Blocked, is_walked, is_unsampled: false })
            .user_state(user)
            .write(writer.out);
    }
}
