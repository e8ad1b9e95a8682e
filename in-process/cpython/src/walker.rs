use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use crate::chain::Chain;
use crate::code::Codes;
use crate::memory::Memory;
use crate::threads::{self, State};
use crate::{EPOCH, Interpreter, Moment, Outcome, Thread, thread_name};

const REMEMBERED_THREADS: usize = 256;
/// In nanoseconds: the most that the kernel takes from one signal to the next.
const AT_ONCE: u64 = 30_000;
/// In nanoseconds. A thread often names itself when it starts, so at first it is asked more often.
const NAME_LASTS: Range<u64> = 2_000_000..1_000_000_000;

/// All the memory that a walk needs. It serves any thread of any process, one at a time.
pub struct Walker {
    memory: Memory,
    chain: Chain,
    codes: Codes,
    recent: Vec<Recent>,
}

/// What a thread's last walk found.
#[derive(Clone, Copy, Default)]
struct Recent {
    thread: Thread,
    /// The state that had its frames.
    state: u64,
    /// Where the thread stood, with the time at which the walk ended.
    end: Moment,
    /// From when until when its name is not read again.
    name_lasts: (u64, u64),
}

impl Default for Walker {
    fn default() -> Self {
        let recent = vec![Recent::default(); REMEMBERED_THREADS];
        Self { memory: Memory::new(), chain: Chain::new(), codes: Codes::new(), recent }
    }
}

impl Walker {
    /// Sends a message for each code object that is new, and then one for the walk. `send` must keep every
    /// message for which it gives `Some`.
    pub fn walk(
        &mut self,
        python: &Interpreter,
        thread: Thread,
        moment: Moment,
        send: &mut dyn FnMut(&[u8]) -> Option<()>,
    ) {
        let slot = thread.tid as usize % REMEMBERED_THREADS;
        let mut recent = Some(self.recent[slot]).filter(|it| it.thread == thread).unwrap_or_default();
        // A sample within a walk brings a signal right after it. The thread must still get to run.
        if (Moment { time: recent.end.time, ..moment }) == recent.end
            && moment.time < recent.end.time + AT_ONCE
        {
            return;
        }
        self.memory.turn_to(thread.tid);
        self.codes.salt = FxBuildHasher.hash_one((thread.pid, python.found_at, moment.time / EPOCH));
        let outcome = match self.follow(python, thread, &mut recent.state, send) {
            Some(()) if self.chain.is_cut => Outcome::Cut,
            Some(()) => Outcome::Whole,
            None => Outcome::Dropped,
        };
        if outcome == Outcome::Whole && !self.chain.links.is_empty() && thread.tid != thread.pid {
            self.tell_name(python, &mut recent, (thread, moment.time), send);
        }
        let end = crate::now();
        self.recent[slot] = Recent { thread, end: Moment { time: end, ..moment }, ..recent };
        let entries =
            self.chain.links.iter().filter(|_| outcome != Outcome::Dropped).filter_map(|link| link.entry);
        send(self.codes.message.walk((thread.tid, moment, end), outcome, entries));
    }

    fn tell_name(
        &mut self,
        python: &Interpreter,
        recent: &mut Recent,
        (thread, time): (Thread, u64),
        send: &mut dyn FnMut(&[u8]) -> Option<()>,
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
        python: &Interpreter,
        thread: Thread,
        last_state: &mut u64,
        send: &mut dyn FnMut(&[u8]) -> Option<()>,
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
