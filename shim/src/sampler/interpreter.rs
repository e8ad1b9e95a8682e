//! The interpreter whose frames are read at each sample, whatever its language.

use std::sync::Mutex;

use jitperf_guest::{self as guest, Slot};
use jitperf_sampler::timer::News;
use jitperf_sampler::{AddressSpace, Lane, SampleMoment, SampledThread, Walker};

use super::{Mailbox, connect, mailbox_address, timer};

/// Only so many threads can be walked at once.
const MOST_WALKERS: usize = 64;

pub(super) static WALKERS: Slot<Box<dyn WalkFrames>> = Slot::new();

/// Of a process's interpreters, the first main one is sampled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    Main,
    /// Programs often have it for a side job, so it gives way to a main one.
    Incidental,
}

/// The walkers of one interpreter, whatever their type.
pub(super) trait WalkFrames: Send + Sync {
    fn rank(&self) -> Rank;

    fn walk(&self, thread: SampledThread, moment: SampleMoment, lane: &mut Lane<'_>) -> Option<()>;
}

struct Walkers<W: Walker> {
    interpreter: W::Interpreter,
    rank: Rank,
    /// Nothing ever waits for one of these locks.
    walkers: Vec<Mutex<W>>,
}

pub(crate) fn own_space() -> AddressSpace {
    AddressSpace::Own(guest::thread_id())
}

/// Whether no interpreter that starts from now on would be sampled.
pub(crate) fn has_its_interpreter() -> bool {
    WALKERS.get().is_some_and(|walkers| walkers.rank() == Rank::Main)
}

/// Allocates all that samples need, installs the signal's handler, and tells the recorder. `interpreter` is `None` for
/// one whose frames cannot be read, of which the recorder then warns.
pub(crate) fn start<W>(interpreter: Option<W::Interpreter>, rank: Rank) -> Option<()>
where
    W: Walker<Interpreter: Send + Sync> + Send + 'static,
{
    let earlier = WALKERS.get();
    if has_its_interpreter() {
        return None;
    }
    let mailbox = Mailbox::open(&mailbox_address()?)?;
    let Some(interpreter) = interpreter else {
        timer::notify(News::InterpreterFound { is_readable: false });
        return mailbox.announce_refusal();
    };
    let lanes = connect(&mailbox)?;
    let walkers = (0..lanes.count().min(MOST_WALKERS)).map(|_| Mutex::default()).collect();
    WALKERS.replace(earlier, Box::new(Walkers::<W> { interpreter, rank, walkers })).ok()?;
    timer::notify(News::InterpreterFound { is_readable: true });
    mailbox.announce_readiness()
}

impl<W: Walker<Interpreter: Send + Sync> + Send> WalkFrames for Walkers<W> {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn walk(&self, thread: SampledThread, moment: SampleMoment, lane: &mut Lane<'_>) -> Option<()> {
        let mut walker = self.walkers.iter().find_map(|walker| walker.try_lock().ok())?;
        let space = AddressSpace::Own(thread.tid);
        walker.walk(&self.interpreter, space, thread, moment, &mut |message| lane.send(message));
        Some(())
    }
}
