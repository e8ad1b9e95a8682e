//! Unwinds a sample that has registers and a copy of its stack.
//!
//! 1. The unwinder follows rules and frame pointers as far as they lead.
//! 2. If it gets lost, the stack may be a fiber's. Otherwise a search looks for the caller of the generated code at which
//!    it went wrong, and the unwinder goes on from there.
//! 3. The process's runtimes replace the frames of their interpreters.

use std::rc::Rc;

use jitperf_cfi::Cpu;
use jitperf_perf_data::{Attr, Verdict};
use jitperf_unwind::{End, Registers};

use super::{FramePosition, Stack};
use crate::location::PrecedingCall;
use crate::process_at::WalkStart;
use crate::search::find_caller;
use crate::{Gap, KnownRuntimes, ProcessAt, ThreadCopy};

const MOST_FRAMES: usize = Attr::RESOLVED_DEPTH as usize;

static UNTOUCHED_PAGE: Gap = Gap {
    what: "have stacks that end where perf's copy does, at a page of the stack that the program has never touched",
    remedy: "use `jitperf record -e timer`, whose copies go past such pages",
    fault_from_percent: Some(1),
};

/// How the unwinding of the physical frames has come out.
struct PhysicalEnd {
    end: End,
    /// Whether a search has found the caller of some frame.
    is_inferred: bool,
}

impl Stack {
    pub(super) fn unwind_copy(
        &mut self,
        thread: &ThreadCopy<'_>,
        process: &mut ProcessAt<'_>,
        runtimes: &mut KnownRuntimes,
    ) -> Verdict {
        let own_runtimes = Rc::clone(process.process.runtimes());
        let innermost =
            own_runtimes.iter().find_map(|&id| runtimes.reader_mut(id)?.innermost_frame(thread, process));
        let start = WalkStart { registers: thread.registers, location: innermost };
        let PhysicalEnd { mut end, is_inferred } = match self.append_frames(&start, thread, process) {
            End::Uncopied if self.is_stopped_by_untouched_page(thread) => {
                self.cause_of_early_end = Some(&UNTOUCHED_PAGE);
                PhysicalEnd { end: End::Lost, is_inferred: false }
            }
            End::Lost | End::Uncopied => self.recover(start, thread, process, runtimes),
            end => PhysicalEnd { end, is_inferred: false },
        };
        process.process.evidence.note_native_calls(&self.frames);

        for &id in own_runtimes.iter() {
            if let Some(reader) = runtimes.reader_mut(id) {
                reader.expand(self, thread, process);
            }
        }
        if self.cause_of_early_end.is_some() {
            end = End::Lost;
        } else if self.ends_at_fiber_root {
            end = End::Root;
        }
        if is_inferred {
            self.insert_hosts();
        }

        // The caller of the outermost frame is not in the stack, so it does not matter how that caller was found.
        let by_frame_pointer = self.positions.iter().rev().skip(1).any(|position| position.by_frame_pointer);
        Verdict { is_whole: end == End::Root, is_cut: end == End::Cut, by_frame_pointer, is_inferred }
    }

    /// Whether a walk that has left the copy was right to, so that the copy is at fault. The kernel copies from an
    /// interrupt, where it cannot bring a page in.
    fn is_stopped_by_untouched_page(&self, thread: &ThreadCopy<'_>) -> bool {
        const PAGE: u64 = 4096;
        let end_of_copy = thread.stack.start.wrapping_add(thread.stack.bytes.len() as u64);
        let is_every_step_sure = self.positions.iter().all(|position| !position.by_frame_pointer)
            && self.frames.iter().all(|frame| frame.is_native());
        end_of_copy.is_multiple_of(PAGE) && is_every_step_sure
    }

    /// Adds the frames from `start` on, as far as the unwinder gets.
    #[inline]
    fn append_frames(
        &mut self,
        start: &WalkStart,
        thread: &ThreadCopy<'_>,
        process: &mut ProcessAt<'_>,
    ) -> End {
        let room = MOST_FRAMES.saturating_sub(self.frames.len()).max(1);
        process.walk(start, &thread.stack, room, |frame| {
            self.frames.push(frame.code.0);
            self.positions.push(FramePosition {
                stack_pointer: frame.registers.stack_pointer(),
                frame_pointer: frame.registers.get(frame.registers.arch.cpu.frame_pointer()),
                registers: self.keeps_registers.then_some(self.registers.len()),
                by_frame_pointer: frame.by_frame_pointer,
                host: None,
            });
            if self.keeps_registers {
                self.registers.push(*frame.registers);
            }
        })
    }

    /// Goes on after the walk from `start` has got lost. Each turn of the loop gets past one frame of generated code.
    fn recover(
        &mut self,
        mut start: WalkStart,
        thread: &ThreadCopy<'_>,
        process: &mut ProcessAt<'_>,
        runtimes: &KnownRuntimes,
    ) -> PhysicalEnd {
        let cpu = thread.registers.arch.cpu;
        let mut start_depth = 0;
        let mut is_inferred = false;
        let end = loop {
            if self.end_at_fiber_root(cpu, process, runtimes) {
                break End::Root;
            }
            // No frame is searched from twice.
            let first_unsearched = if is_inferred { start_depth + 1 } else { 0 };
            let Some(depth) = self.doubtful_frame(first_unsearched, cpu) else { break End::Lost };
            let registers = registers_of_frame(depth - start_depth, &start, thread, process);
            let Some(found) = find_caller(&self.frames[depth], registers, &thread.stack, process) else {
                if self.has_false_caller(depth, cpu) {
                    self.truncate(depth + 1);
                }
                break End::Lost;
            };

            is_inferred = true;
            start_depth = depth;
            start = WalkStart { registers, location: Some(found.location) };
            self.truncate(depth);
            let end = self.append_frames(&start, thread, process);
            self.positions[depth].host = found.host;
            if matches!(end, End::Root | End::Cut) {
                break end;
            }
        };
        PhysicalEnd { end, is_inferred }
    }

    /// The generated frame at which a lost walk has most likely gone wrong, from the depth `first` on. That is the first
    /// generated frame with a false caller, or else the outermost generated frame.
    fn doubtful_frame(&self, first: usize, cpu: Cpu) -> Option<usize> {
        let mut outermost = None;
        for depth in first..self.frames.len() {
            if self.frames[depth].is_generated() {
                if self.has_false_caller(depth, cpu) {
                    return Some(depth);
                }
                outermost = Some(depth);
            }
        }
        outermost
    }

    /// Whether the frame at `depth` returns to an address that follows no call.
    fn has_false_caller(&self, depth: usize, cpu: Cpu) -> bool {
        let Some(caller) = self.frames.get(depth + 1) else { return false };
        // A runtime may point a return address at its own code, to deoptimise the caller.
        !caller.is_generated() && caller.preceding_call(cpu) == PrecedingCall::Absent
    }

    /// Gives each host that a search has found a frame of its own, as the caller of the code that runs in its frame.
    fn insert_hosts(&mut self) {
        for depth in (0..self.positions.len()).rev() {
            if let Some(host) = self.positions[depth].host.take() {
                self.frames.insert(depth + 1, host);
                self.positions.insert(depth + 1, self.positions[depth].clone());
            }
        }
        self.truncate(MOST_FRAMES);
    }
}

/// The registers of the frame that lies `distance` frames above `start`. Few samples need them, so they are not kept
/// for each frame, and the walk is repeated.
fn registers_of_frame(
    distance: usize,
    start: &WalkStart,
    thread: &ThreadCopy<'_>,
    process: &mut ProcessAt<'_>,
) -> Registers {
    let mut registers = start.registers;
    process.walk(start, &thread.stack, distance + 1, |frame| registers = *frame.registers);
    registers
}
