//! The stack of a blocked thread, as a sample like the kernel's.

use std::sync::Arc;

use jitperf_perf_data::{Origin, State, Task, kind};
use jitperf_runtimes::OutsideWalker;
use jitperf_sampler::{SampleMoment, SampledThread, Walk, WalkerMessage};
use jitperf_target::memory;

use crate::sampler::request::{POINTER_REGISTERS, USER_REGISTERS};
use crate::sampler::standstill;

/// Leaves room in a record for the other fields.
const LARGEST_STACK: usize = 0xfff8 - 512;

#[derive(Default)]
pub(super) struct Snapshot {
    moment: Option<SampleMoment>,
    stack: Vec<u8>,
    /// The message with its Python frames.
    walk: Vec<u8>,
    /// It holds only if the thread did not run before this.
    pub(super) finished_at: u64,
}

pub(super) struct Camera {
    buffer: Vec<u8>,
}

impl Camera {
    pub(super) fn new(stack_size: u32) -> Self {
        Self { buffer: vec![0; LARGEST_STACK.min(stack_size as usize)] }
    }

    /// Code objects that are new are described in `out`.
    pub(super) fn take(
        &mut self,
        task: Task,
        walker: Option<&Arc<dyn OutsideWalker>>,
        out: &mut Vec<u8>,
    ) -> Option<Snapshot> {
        let (moment, mut walk) = (standstill::of(task.tid)?, Vec::new());
        let size = memory::read(task.tid, moment.stack_pointer, &mut self.buffer);
        if let Some(walker) = walker {
            walker.walk(SampledThread::of_another_process(task.pid, task.tid), moment, &mut |message| {
                let is_walk = matches!(WalkerMessage::parse(message), Some(WalkerMessage::Walk(_)));
                if is_walk { &mut walk } else { &mut *out }.extend_from_slice(message);
                Some(())
            });
        }
        let stack = self.buffer[..size / 8 * 8].to_vec();
        Some(Snapshot { moment: Some(moment), stack, walk, finished_at: jitperf_sampler::now() })
    }
}

impl Snapshot {
    /// Appends a sample of a wait of `duration` that ends at `time`. The default snapshot gives one with no stack.
    pub(super) fn write(mut self, (task, state): (Task, State), time: u64, duration: u64, out: &mut Vec<u8>) {
        const MISC_USER: u64 = 2;
        const ABI: u64 = usize::BITS as u64 / 32;
        let is_walked = !self.walk.is_empty();
        if is_walked {
            Walk::set_time(&mut self.walk, time);
            out.extend(self.walk);
        }
        let address = self.moment.map_or(0, |moment| moment.instruction_pointer);
        let mut words = vec![0, address, u64::from(task.tid) << 32 | u64::from(task.pid), time, duration, 0];
        words.push(if self.moment.is_some() { ABI } else { 0 });
        if let Some(moment) = self.moment {
            let known = POINTER_REGISTERS.into_iter().zip([moment.instruction_pointer, moment.stack_pointer]);
            let value =
                |number| known.clone().find(|&(known, _)| known == number).map_or(0, |(_, value)| value);
            words.extend((0..64).filter(|number| USER_REGISTERS >> number & 1 == 1).map(value));
        }
        let stack_size = self.stack.len() as u64;
        words.push(stack_size);
        let size = 8 * words.len() as u64 + if stack_size > 0 { stack_size + 8 } else { 0 };
        words[0] = size << 48 | MISC_USER << 32 | u64::from(kind::SAMPLE);

        let start = out.len();
        out.extend(words.into_iter().flat_map(u64::to_ne_bytes));
        out.extend(self.stack);
        out.extend((stack_size > 0).then(|| stack_size.to_ne_bytes()).into_iter().flatten());
        Origin { state, is_walked }.mark(&mut out[start..]);
    }
}
