use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use jitperf_sampler::{EPOCH, MemoryReader, SampleMoment, SampledThread, SendMessage, WalkOutcome, Walker};

use crate::chain::Chain;
use crate::code::Codes;
use crate::threads::{self, State};
use crate::{Cpython, thread_name};

const REMEMBERED_THREADS: usize = 256;
/// In nanoseconds: the most that the kernel takes from one signal to the next.
const AT_ONCE: u64 = 30_000;
/// In nanoseconds. A thread often names itself when it starts, so at first it is asked more often.
const NAME_LASTS: Range<u64> = 2_000_000..1_000_000_000;

/// All the memory that a walk needs. It serves any thread of any process, one at a time.
pub struct CpythonWalker {
    memory: MemoryReader,
    chain: Chain,
    codes: Codes,
    recent: Vec<Recent>,
}

/// What a thread's last walk found.
#[derive(Clone, Copy, Default)]
struct Recent {
    thread: SampledThread,
    /// The state that had its frames.
    state: u64,
    /// Where the thread stood, with the time at which the walk ended.
    end: SampleMoment,
    /// From when until when its name is not read again.
    name_lasts: (u64, u64),
}

impl Default for CpythonWalker {
    fn default() -> Self {
        let recent = vec![Recent::default(); REMEMBERED_THREADS];
        Self { memory: MemoryReader::default(), chain: Chain::new(), codes: Codes::new(), recent }
    }
}

impl Walker for CpythonWalker {
    type Interpreter = Cpython;

    fn walk(
        &mut self,
        python: &Cpython,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        let slot = thread.tid as usize % REMEMBERED_THREADS;
        let mut recent = Some(self.recent[slot]).filter(|it| it.thread == thread).unwrap_or_default();
        // A sample within a walk brings a signal right after it. The thread must still get to run.
        if (SampleMoment { time: recent.end.time, ..moment }) == recent.end
            && moment.time < recent.end.time + AT_ONCE
        {
            return;
        }
        self.memory.reset(thread.tid);
        self.codes.salt = FxBuildHasher.hash_one((thread.pid, python.found_at, moment.time / EPOCH));
        let outcome = match self.follow(python, thread, &mut recent.state, send) {
            Some(()) if self.chain.is_cut => WalkOutcome::Cut,
            Some(()) => WalkOutcome::Whole,
            None => WalkOutcome::Dropped,
        };
        if outcome == WalkOutcome::Whole && !self.chain.links.is_empty() && thread.tid != thread.pid {
            self.tell_name(python, &mut recent, (thread, moment.time), send);
        }
        let end = jitperf_sampler::now();
        self.recent[slot] = Recent { thread, end: SampleMoment { time: end, ..moment }, ..recent };
        let entries =
            self.chain.links.iter().filter(|_| outcome != WalkOutcome::Dropped).filter_map(|link| link.entry);
        self.codes.message.start_walk(thread.tid, moment, end, outcome);
        for entry in entries {
            self.codes.message.add_entry(entry);
        }
        send(self.codes.message.finish());
    }
}

impl CpythonWalker {
    fn tell_name(
        &mut self,
        python: &Cpython,
        recent: &mut Recent,
        (thread, time): (SampledThread, u64),
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let (from, until) = Some(recent.name_lasts).filter(|&(_, until)| until <= time)?;
        recent.name_lasts = (time, time + (2 * (until - from)).clamp(NAME_LASTS.start, NAME_LASTS.end));
        let name = thread_name::find(&python.layout, &mut self.memory, self.chain.outermost)?;
        self.codes.message.start_thread_name(thread, time);
        name.add_to(&mut self.codes.message, &self.memory)?;
        send(self.codes.message.finish())
    }

    fn follow(
        &mut self,
        python: &Cpython,
        thread: SampledThread,
        last_state: &mut u64,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        let Self { memory, chain, codes, .. } = self;
        chain.truncate(0);
        if *last_state != 0
            && !threads::has_subinterpreters(python, memory)?
            && let Some(frame) =
                State::read(python, memory, *last_state, thread).and_then(|state| state.frame)
            && chain.follow(python, memory, frame, codes, send).is_some()
            && !chain.links.is_empty()
        {
            return Some(());
        }
        // A thread that C has started gets a new state each time that it calls Python.
        chain.truncate(0);
        *last_state = 0;
        threads::search(python, memory, thread, |memory, state, frame| {
            let known = chain.links.len();
            if !chain.is_cut {
                chain.follow(python, memory, frame, codes, send)?;
            }
            if chain.links.len() > known {
                *last_state = state;
            }
            Some(())
        })
    }
}
