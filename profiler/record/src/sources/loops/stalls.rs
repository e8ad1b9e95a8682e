//! Finds the times at which a loop is held. A stall is a turn whose number stays the same from one look to the next.
//!
//! The thread's ordinary samples show where it computed meanwhile. Where it is blocked, samples without weight are added.

use jitperf_perf_data::{Schema, Stall, State, Task};
use jitperf_runtimes::{BlockedThread, EventLoop, EventLoops, LoadedRuntime, LockReader, LoopActivity};
use jitperf_sampler::SampledThread;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use crate::clock;
use crate::halt::position::standstill;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::snapshot::{SnapshotSample, StackReader, ThreadReaders};
use crate::sources::tasks::Tasks;
use crate::sources::warnings::Warnings;

/// The nanoseconds from one look to the next. A stall's length is off by at most this.
const INTERVAL: u64 = 5_000_000;
/// A turn is taken to begin and to end halfway between two looks, but never further from a look than this.
const LONGEST_MARGIN: u64 = 2 * INTERVAL;
/// A blocked thread's stack is read again when the stall has grown by this part of its length.
const GROWTH_BETWEEN_SNAPSHOTS: u64 = 4;

/// Watches the loops of one process.
pub(super) struct StallWatcher {
    pid: u32,
    interpreter: Option<ProcessInterpreter>,
    locks: Option<Box<dyn LockReader>>,
    last_look: u64,
    pub(super) next_look: u64,
    /// By tid.
    turns: FxHashMap<u32, Turn>,
    /// The loops that have been seen between two turns. Their waits for events are never taken for turns.
    seen_between_turns: Vec<EventLoop>,
}

/// Where stalls and their samples go.
pub(super) struct StallWriter<'a> {
    pub(super) schema: &'a Schema,
    pub(super) stack_reader: &'a mut StackReader,
    pub(super) tasks: &'a Tasks,
    pub(super) out: &'a mut Vec<u8>,
}

/// The turn that a loop was in at the last look.
struct Turn {
    number: u64,
    start: u64,
    /// Whether it has turned out to be a wait for events.
    is_idle: bool,
    /// The looks after the first, and those of them that have found the thread blocked.
    looks: u64,
    blocked_looks: u64,
    /// The thread's total time without a CPU, at the second look and at the latest.
    first_delay: Option<u64>,
    last_delay: u64,
    next_snapshot: u64,
}

impl StallWatcher {
    pub(super) fn new(pid: u32, loaded: &[LoadedRuntime], reader: &dyn EventLoops) -> Self {
        // Another source has warned already of an interpreter that cannot be read.
        let find_interpreter = || ProcessInterpreter::among(loaded, pid, &mut Warnings::default());
        Self {
            pid,
            interpreter: if reader.needs_walker() { find_interpreter() } else { None },
            locks: jitperf_runtimes::find_lock_reader(loaded),
            last_look: 0,
            next_look: 0,
            turns: FxHashMap::default(),
            seen_between_turns: Vec::new(),
        }
    }

    pub(super) fn look_if_due(
        &mut self,
        now: u64,
        reader: &mut dyn EventLoops,
        loops: &[EventLoop],
        writer: &mut StallWriter<'_>,
    ) {
        if now < self.next_look {
            return;
        }
        // All processes are due at the same times, so that one round serves them all.
        self.next_look = (now / INTERVAL + 1) * INTERVAL;
        let now = clock::now();
        let margin = ((now - self.last_look) / 2).min(LONGEST_MARGIN);
        let mut ended = std::mem::take(&mut self.turns);
        self.seen_between_turns.retain(|seen| loops.contains(seen));
        for event_loop in loops {
            let Some(number) = self.turn_of(reader, event_loop) else { continue };
            let tid = event_loop.tid;
            let turn = if ended.get(&tid).is_some_and(|turn| turn.number == number)
                && let Some(mut turn) = ended.remove(&tid)
            {
                self.examine(&mut turn, now, reader, event_loop, writer);
                turn
            } else {
                Turn::new(number, now - margin)
            };
            self.turns.insert(tid, turn);
        }
        for (tid, turn) in ended {
            self.write(tid, &turn, self.last_look + margin, writer.schema, writer.out);
        }
        self.last_look = now;
    }

    /// A loop that has work, and waits for a lock such as the GIL, is held as well.
    fn turn_of(&mut self, reader: &mut dyn EventLoops, event_loop: &EventLoop) -> Option<u64> {
        if let Some(number) = reader.turn(event_loop) {
            return Some(number);
        }
        if !self.seen_between_turns.contains(event_loop) {
            self.seen_between_turns.push(*event_loop);
        }
        let number = reader.turn_if_locked_out(event_loop)?;
        let futex = standstill(event_loop.tid)?.futex?;
        let thread = SampledThread::of_another_process(self.pid, event_loop.tid);
        self.locks.as_mut()?.wait_of(&BlockedThread { thread, futex: Some(futex) }).map(|_| number)
    }

    /// Ends the turns that are going on, since the process or the recording ends.
    pub(super) fn end_all(&mut self, schema: &Schema, out: &mut Vec<u8>) {
        for (tid, turn) in std::mem::take(&mut self.turns) {
            self.write(tid, &turn, self.last_look, schema, out);
        }
    }

    /// Looks at a thread whose turn has lasted since the last look.
    fn examine(
        &mut self,
        turn: &mut Turn,
        now: u64,
        reader: &mut dyn EventLoops,
        event_loop: &EventLoop,
        writer: &mut StallWriter<'_>,
    ) {
        if turn.is_idle {
            return;
        }
        let tid = event_loop.tid;
        let standstill = standstill(tid);
        let is_polling = standstill.is_some_and(|standstill| standstill.is_polling);
        let activity = reader.activity(event_loop);
        // If the turn has just ended, these answers are about the next one.
        if self.turn_of(reader, event_loop) != Some(turn.number) {
            return;
        }
        turn.is_idle = match activity {
            LoopActivity::Held => false,
            LoopActivity::Unsure => is_polling && !self.seen_between_turns.contains(event_loop),
            LoopActivity::Ended => true,
        };
        turn.looks += 1;
        turn.blocked_looks += u64::from(standstill.is_some());
        if let Some(schedstat) = procfs::schedstat(tid) {
            turn.first_delay.get_or_insert(schedstat.run_delay);
            turn.last_delay = schedstat.run_delay;
        }
        if standstill.is_some() && !turn.is_idle && now >= turn.next_snapshot {
            turn.next_snapshot = now + (now - turn.start) / GROWTH_BETWEEN_SNAPSHOTS;
            self.write_stack(Task { pid: self.pid, tid }, now, writer);
        }
    }

    fn write_stack(&mut self, task: Task, time: u64, writer: &mut StallWriter<'_>) -> Option<()> {
        let times_run = || Some(procfs::schedstat(task.tid)?.pcount);
        let before = times_run();
        let interpreter = writer.tasks.interpreter(task.pid).or(self.interpreter.as_ref());
        let readers = ThreadReaders { interpreter, locks: self.locks.as_mut() };
        let mut snapshot = writer.stack_reader.read(task, readers, writer.out)?;
        // A thread that woke while its stack was being read may have changed that stack.
        standstill(task.tid).filter(|_| times_run() == before)?;
        snapshot.write_walk(time, writer.out);
        let sample = SnapshotSample { state: State::Stalled, time, period: 0, lock: snapshot.lock.as_ref() };
        snapshot.write_sample(&writer.schema.attrs()[0], sample, writer.out);
        Some(())
    }

    fn write(&self, tid: u32, turn: &Turn, end: u64, schema: &Schema, out: &mut Vec<u8>) {
        let length = end.saturating_sub(turn.start);
        if turn.is_idle || turn.looks == 0 || length < Stall::SHORTEST {
            return;
        }
        let blocked = (u128::from(length) * u128::from(turn.blocked_looks) / u128::from(turn.looks)) as u64;
        let delay = turn.last_delay.saturating_sub(turn.first_delay.unwrap_or(0));
        let preempted = delay.min(length - blocked);
        let stall = Stall { pid: self.pid, tid, start: turn.start, length, blocked, preempted };
        out.extend_from_slice(&schema.stall(&stall, clock::now()).bytes);
    }
}

impl Turn {
    fn new(number: u64, start: u64) -> Self {
        Self {
            number,
            start,
            is_idle: false,
            looks: 0,
            blocked_looks: 0,
            first_delay: None,
            last_delay: 0,
            next_snapshot: start + Stall::SHORTEST / 2,
        }
    }
}
