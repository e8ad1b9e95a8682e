//! One walk: finds the thread's state, follows its frames, and sends the messages.

use jitperf_sampler::{
    AddressSpace, MemoryReader, SampleMoment, SampledThread, SendMessage, WalkOutcome, Walker,
};

use crate::asyncio::{RunningTasks, WalkedThread};
use crate::chain::Chain;
use crate::code::CodeObjects;
use crate::threads::{self, PyThreadState};
use crate::{Cpython, thread_name};

const REMEMBERED_THREADS: usize = 256;
/// The bounds of the time between two readings of a thread's name, in nanoseconds. A thread often names itself when
/// it starts, so the interval starts short and doubles.
const SHORTEST_NAME_INTERVAL: u64 = 2_000_000;
const LONGEST_NAME_INTERVAL: u64 = 1_000_000_000;

/// The [`Walker`] for CPython.
pub struct CpythonWalker {
    memory: MemoryReader,
    chain: Chain,
    codes: CodeObjects,
    running_tasks: RunningTasks,
    /// A hash table by thread id, in which one thread may displace another.
    last_walks: Vec<LastWalk>,
}

/// What a thread's last walk found.
#[derive(Clone, Copy, Default)]
struct LastWalk {
    thread: SampledThread,
    /// The address of the thread state that had the frames, or 0.
    state: u64,
    /// Where the thread stood, with the time at which the walk ended.
    end: SampleMoment,
    /// When the thread's name was last read, and how long after that it is read again.
    name_read_at: u64,
    name_interval: u64,
}

impl LastWalk {
    fn is_name_due(&self, time: u64) -> bool {
        self.name_read_at + self.name_interval <= time
    }

    fn note_name_read(&mut self, time: u64) {
        self.name_read_at = time;
        self.name_interval = (2 * self.name_interval).clamp(SHORTEST_NAME_INTERVAL, LONGEST_NAME_INTERVAL);
    }
}

impl Default for CpythonWalker {
    fn default() -> Self {
        Self {
            memory: MemoryReader::default(),
            chain: Chain::new(),
            codes: CodeObjects::new(),
            running_tasks: RunningTasks::new(),
            last_walks: vec![LastWalk::default(); REMEMBERED_THREADS],
        }
    }
}

impl Walker for CpythonWalker {
    type Interpreter = Cpython;

    fn walk(
        &mut self,
        python: &Cpython,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        let slot = thread.tid as usize % REMEMBERED_THREADS;
        let mut last = self.last_walks[slot];
        if last.thread != thread {
            last = LastWalk { thread, ..LastWalk::default() };
        }
        if moment.is_right_after(last.end) {
            send(self.codes.message.walk_between(thread.tid, last.end, moment.time));
            return;
        }

        self.memory.reset(space);
        self.codes.begin_walk(python, thread.pid, moment.time);
        let outcome = match self.read_chain(python, &mut last, send) {
            Some(()) if self.chain.is_cut => WalkOutcome::Cut,
            Some(()) => WalkOutcome::Whole,
            None => WalkOutcome::Dropped,
        };

        if outcome != WalkOutcome::Dropped {
            let Self { memory, chain, codes, running_tasks, .. } = self;
            let walked = WalkedThread { python, pid: thread.pid, state: last.state };
            running_tasks.insert_into(&mut chain.links, walked, memory, codes, send);
        }

        let has_outermost_frame = outcome == WalkOutcome::Whole && !self.chain.links.is_empty();
        let is_main_thread = thread.tid == thread.pid;
        if has_outermost_frame && !is_main_thread && last.is_name_due(moment.time) {
            last.note_name_read(moment.time);
            self.send_thread_name(python, thread, moment.time, send);
        }

        last.end = SampleMoment { time: jitperf_sampler::now(), ..moment };
        self.last_walks[slot] = last;
        let message = &mut self.codes.message;
        message.start_walk(thread.tid, moment, last.end.time, outcome);
        if outcome != WalkOutcome::Dropped {
            for entry in self.chain.links.iter().filter_map(|link| link.entry) {
                message.add_entry(entry);
            }
        }
        send(message.finish());
    }
}

impl CpythonWalker {
    /// Fills the chain with the frames of `last.thread`, and notes in `last` which thread state had them.
    fn read_chain(
        &mut self,
        python: &Cpython,
        last: &mut LastWalk,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let Self { memory, chain, codes, .. } = self;
        let thread = last.thread;

        // Most threads keep one state for life, which spares the search.
        chain.truncate(0);
        if last.state != 0
            && !threads::has_subinterpreters(python, memory)?
            && let Some(state) = PyThreadState::read(python, memory, last.state)
            && thread.is_known_as(state.owner)
            && chain.follow(python, memory, state.frame, codes, send).is_some()
            && !chain.links.is_empty()
        {
            return Some(());
        }

        // A thread that C has started gets a new state each time that it calls Python.
        chain.truncate(0);
        last.state = 0;
        threads::visit_states(python, memory, |memory, state| {
            let length_before = chain.links.len();
            if thread.is_known_as(state.owner) && !chain.is_cut {
                chain.follow(python, memory, state.frame, codes, send)?;
            }
            if chain.links.len() > length_before {
                last.state = state.address;
            }
            Some(())
        })
    }

    fn send_thread_name(
        &mut self,
        python: &Cpython,
        thread: SampledThread,
        time: u64,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let name = thread_name::find(&python.layout, &mut self.memory, self.chain.outermost)?;
        let message = &mut self.codes.message;
        message.start_thread_name(thread, time);
        name.add_to(message, &self.memory)?;
        send(message.finish())
    }
}
