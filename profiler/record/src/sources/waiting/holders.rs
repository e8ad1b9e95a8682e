//! Charges the time that threads wait for a lock to the stacks of the thread that holds it meanwhile.
//!
//! At each look, waiters are asked who holds their lock. A holder that is blocked has a snapshot, which takes the time.
//! A holder that runs owes the time, until it has a sample from between two looks that have both seen it hold the lock.
//! That shows nothing if the thread takes and releases the lock many times between two looks, so such time gets no stack.

use jitperf_perf_data::{Origin, SampleBuilder, State, Task};
use jitperf_runtimes::{KnownThread, LockReader};
use jitperf_sampler::SampledThread;
use rustc_hash::FxHashMap;

use super::timeline::{Timeline, WaitWriter};
use crate::sources::round::RunningSample;
use crate::sources::snapshot::{LockLabel, Snapshot};

/// Of more waiters, so many are asked at one look, and stand for the others.
const MOST_ASKED: usize = 8;

/// A thread's holds are long enough if the next look finds them going on so many times as often as it finds them ended.
const LEAST_ODDS_OF_GOING_ON: u32 = 4;
/// The counts for that are halved at this sum, so that they follow the program's phases.
const REMEMBERED_LOOKS: u32 = 128;

pub(super) struct Holders {
    last_look: u64,
    /// After so many nanoseconds without a sample, a debt is written without a stack.
    patience: u64,
    /// By the holder's tid.
    debts: FxHashMap<u32, Vec<Debt>>,
    /// The tid of each holder that has been found, by its pid and its runtime's name for it.
    tids: FxHashMap<(u32, KnownThread), u32>,
}

/// Time that others have waited for a lock, and that no sample of its holder stands for yet.
struct Debt {
    holder: Task,
    lock: LockLabel,
    time: u64,
    /// Each look from this one on has seen the thread hold the lock. `None` if the last look has not.
    held_since: Option<u64>,
    seen_at: u64,
    paid_at: u64,
    /// How often the look after one that saw the hold has seen it again, and how often it has seen the thread run on without the lock.
    gone_on: u32,
    ended: u32,
}

impl Debt {
    fn are_holds_long(&self) -> bool {
        self.gone_on >= LEAST_ODDS_OF_GOING_ON * (self.ended + 1)
    }

    /// `is_contended` says that threads wait for a lock of this kind. A hold that goes on without a CPU says nothing of its length.
    fn count_look(&mut self, now: u64, state: State, is_contended: bool) {
        let was_held = self.held_since.is_some_and(|since| since < now);
        if self.seen_at == now {
            self.gone_on += u32::from(was_held && state == State::Running);
        } else {
            self.ended += u32::from(was_held && state != State::Blocked && is_contended);
            self.held_since = None;
        }
        if self.gone_on + self.ended >= REMEMBERED_LOOKS {
            self.gone_on /= 2;
            self.ended /= 2;
        }
    }
}

impl Holders {
    pub(super) fn new(patience: u64) -> Self {
        Self { last_look: 0, patience, debts: FxHashMap::default(), tids: FxHashMap::default() }
    }

    pub(super) fn owes(&self, tid: u32) -> bool {
        self.debts.contains_key(&tid)
    }

    pub(super) fn forget_thread(&mut self, tid: u32) {
        self.tids.retain(|_, known| *known != tid);
        self.debts.remove(&tid);
    }

    /// Asks who holds the locks that threads wait for. `readers` are by pid.
    pub(super) fn look(
        &mut self,
        now: u64,
        timelines: &mut FxHashMap<u32, Timeline>,
        readers: &mut FxHashMap<u32, Box<dyn LockReader>>,
    ) {
        let elapsed = now - std::mem::replace(&mut self.last_look, now);
        let waits_for_lock =
            |timeline: &&Timeline| timeline.snapshot().is_some_and(|snapshot| snapshot.lock.is_some());
        let waiters: Vec<u32> =
            timelines.values().filter(waits_for_lock).map(|timeline| timeline.task.tid).collect();
        let asked = fastrand::choose_multiple(&waiters, MOST_ASKED);
        // The first look has no earlier one.
        let share =
            if elapsed == now { 0 } else { elapsed * waiters.len() as u64 / asked.len().max(1) as u64 };

        let mut contended = Vec::new();
        for tid in asked {
            let waiter = &timelines[tid];
            let mut ask = || readers.get_mut(&waiter.task.pid)?.wait_of(&waiter.snapshot()?.blocked_thread());
            let Some(wait) = ask() else { continue };
            let lock = LockLabel::new(&wait.name);
            contended.push((waiter.task.pid, lock.clone()));
            let Some(holder) = wait.holder.and_then(|known| self.find(known, waiter.task, timelines)) else {
                continue;
            };
            // A thread that has only just got the lock still has the snapshot of its wait for it.
            let waits_elsewhere = |snapshot: &Snapshot| {
                let mut ask = || readers.get_mut(&holder.pid)?.wait_of(&snapshot.blocked_thread())?.holder;
                snapshot.lock.as_ref() != Some(&lock) || ask().is_some_and(|other| Some(other) != wait.holder)
            };
            let is_in_snapshot =
                timelines.get(&holder.tid).and_then(Timeline::snapshot).is_some_and(waits_elsewhere);
            match timelines.get_mut(&holder.tid) {
                Some(timeline) if is_in_snapshot => timeline.add_hold(lock, share),
                _ => self.add_debt(holder, lock, share, now),
            }
        }
        for debt in self.debts.values_mut().flatten() {
            let state = timelines.get(&debt.holder.tid).map_or(State::Blocked, |timeline| timeline.state);
            let is_contended =
                contended.iter().any(|(pid, lock)| *pid == debt.holder.pid && *lock == debt.lock);
            debt.count_look(now, state, is_contended);
        }
    }

    /// The thread that a runtime has named as the holder of the lock that `waiter` waits for.
    fn find(
        &mut self,
        known: KnownThread,
        waiter: Task,
        timelines: &FxHashMap<u32, Timeline>,
    ) -> Option<Task> {
        let pid = waiter.pid;
        let tid = match self.tids.get(&(pid, known)) {
            Some(&tid) => tid,
            None => {
                let is_holder = |task: &Task| {
                    task.pid == pid && SampledThread::of_another_process(pid, task.tid).is_known_as(known)
                };
                timelines.values().map(|timeline| timeline.task).find(is_holder)?.tid
            }
        };
        self.tids.insert((pid, known), tid);
        // The waiter may have got the lock since its snapshot.
        (tid != waiter.tid).then_some(Task { pid, tid })
    }

    fn add_debt(&mut self, holder: Task, lock: LockLabel, time: u64, now: u64) {
        let debts = self.debts.entry(holder.tid).or_default();
        let index = debts.iter().position(|debt| debt.lock == lock).unwrap_or(debts.len());
        if index == debts.len() {
            debts.push(Debt {
                holder,
                lock,
                time: 0,
                held_since: None,
                seen_at: now,
                paid_at: now,
                gone_on: 0,
                ended: 0,
            });
        }
        let debt = &mut debts[index];
        debt.time += time;
        debt.held_since.get_or_insert(now);
        debt.seen_at = now;
    }

    /// Writes a copy of a running sample for each lock that its thread has held at that time.
    pub(super) fn pay(&mut self, sample: &RunningSample, writer: &mut WaitWriter<'_>) {
        let Some(debts) = self.debts.get_mut(&sample.task.tid) else { return };
        for debt in debts {
            if debt.time == 0
                || !debt.are_holds_long()
                || debt.held_since.is_none_or(|since| since > sample.time)
            {
                continue;
            }
            let bytes = writer.out[sample.bytes.clone()].to_vec();
            let Some(original) = writer.attr.parse_sample(&bytes) else { continue };
            SampleBuilder::copy_of(&original)
                .period(std::mem::take(&mut debt.time))
                .origin(Origin { state: State::Holding, ..original.origin })
                .attachment(&debt.lock.0)
                .write(writer.out);
            debt.paid_at = debt.seen_at;
        }
    }

    /// Gives up waiting for a sample where a debt is old, or for all debts if `is_last`.
    pub(super) fn write_old_debts(&mut self, now: u64, is_last: bool, writer: &mut WaitWriter<'_>) {
        let is_old = |debt: &mut Debt| is_last || now.saturating_sub(debt.paid_at) > self.patience;
        self.debts.retain(|_, debts| {
            for debt in debts.extract_if(.., is_old).filter(|debt| debt.time > 0) {
                SampleBuilder::new(writer.attr, debt.holder, now)
                    .period(debt.time)
                    .origin(Origin { state: State::Holding, ..Origin::default() })
                    .attachment(&debt.lock.0)
                    .write(writer.out);
            }
            !debts.is_empty()
        });
    }
}
