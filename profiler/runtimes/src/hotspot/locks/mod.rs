//! Tells from outside for which lock a Java thread waits, and which thread holds that lock. It needs no agent.
//!
//! The [`Roster`] finds the JVM's structure for a thread. `monitors` reads a wait for `synchronized` from that structure, and
//! `parking` a wait for a lock of `java.util.concurrent` from the heap.

mod class_names;
mod last_answer;
mod monitors;
mod parking;

use jitperf_hotspot::{Classes, Heap, JavaThread, ReadValues, TableSymbols, Tables, Threads};
use jitperf_sampler::AddressSpace;

use self::last_answer::LastAnswer;
use self::monitors::Monitors;
use self::parking::Parking;
use super::roster::Roster;
use crate::{BlockedThread, LoadedRuntime, LockReader, LockWait};

/// The tables are read at most so often while they are incomplete. Each try may take milliseconds.
const MOST_TRIES: u32 = 100;

pub(super) struct HotSpotLocks {
    space: AddressSpace,
    symbols: TableSymbols,
    stage: Stage,
}

enum Stage {
    /// The library is mapped, but may not have filled its tables in.
    Loading {
        tries: u32,
    },
    /// The JVM has not chosen its collector yet. `thread_count` is the address of the number of its threads.
    Starting {
        thread_count: u64,
    },
    Running(Box<RunningJvm>),
    /// The tables lack something that is needed.
    Unknown,
}

/// What both kinds of locks are read with.
struct Jvm {
    space: AddressSpace,
    threads: Threads,
    classes: Classes,
    /// `None` if the collector allows no reads of the heap.
    heap: Option<Heap>,
}

struct RunningJvm {
    jvm: Jvm,
    roster: Roster,
    monitors: Monitors,
    parking: Parking,
    last_answer: LastAnswer,
}

/// A [`LockWait`] in the JVM's terms.
#[derive(Clone)]
struct JavaWait {
    name: String,
    holder: Option<JavaThread>,
}

impl HotSpotLocks {
    pub(super) fn new(loaded: &LoadedRuntime) -> Option<Self> {
        let symbols = super::table_symbols(loaded)?;
        Some(Self { space: loaded.space.clone(), symbols, stage: Stage::Loading { tries: 0 } })
    }

    /// Goes through as many stages as the JVM has.
    fn follow_start(&mut self) {
        if let Stage::Loading { tries } = self.stage {
            let tables = Tables::read(&self.space, &self.symbols);
            self.stage = match tables.and_then(|tables| tables.address(Threads::COUNT)) {
                Some(thread_count) => Stage::Starting { thread_count },
                None if tries < MOST_TRIES => Stage::Loading { tries: tries + 1 },
                None => Stage::Unknown,
            };
        }
        // Java code starts the second thread, so the heap and the first classes are there by then.
        if let Stage::Starting { thread_count } = self.stage
            && self.space.int(thread_count, 0).is_some_and(|count| count >= 2)
        {
            self.stage = match RunningJvm::new(&self.space, &self.symbols) {
                Some(running) => Stage::Running(Box::new(running)),
                None => Stage::Unknown,
            };
        }
    }
}

impl LockReader for HotSpotLocks {
    fn wait_of(&mut self, blocked: &BlockedThread) -> Option<LockWait> {
        // The JVM waits for both kinds of locks on a condition variable.
        blocked.futex?;
        self.follow_start();
        let Stage::Running(running) = &mut self.stage else { return None };
        running.wait_of(blocked)
    }
}

impl RunningJvm {
    fn new(space: &AddressSpace, symbols: &TableSymbols) -> Option<Self> {
        let tables = Tables::read(space, symbols)?;
        let jvm = Jvm {
            space: space.clone(),
            threads: Threads::new(&tables)?,
            classes: Classes::new(&tables)?,
            heap: Heap::new(space, &tables),
        };
        let monitors = Monitors::new(space, &tables)?;
        let roster = Roster::new(space.clone(), jvm.threads);
        Some(Self { jvm, roster, monitors, parking: Parking::default(), last_answer: LastAnswer::default() })
    }

    fn wait_of(&mut self, blocked: &BlockedThread) -> Option<LockWait> {
        let Self { jvm, roster, monitors, parking, last_answer } = self;
        let thread = roster.find(blocked.thread)?;
        let wait = match monitors.awaited_by(jvm, thread) {
            Some(monitor) => {
                last_answer.or_read(monitor.0, || Some(monitors.describe(jvm, roster, monitor)))?
            }
            None => parking.wait_of(jvm, thread, last_answer)?,
        };
        // A thread that has just got the lock has not noted that yet. A lock that is not reentrant can be awaited by its
        // holder, but the two cases look the same.
        let holder = wait.holder.filter(|&holder| holder != thread);
        Some(LockWait { name: wait.name, holder: holder.and_then(|holder| roster.identify(holder)) })
    }
}
