//! Finds the threads whose waiting says nothing about the program.

use jitperf_stacks::{FrameLabel, StackId, State};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Report;
use crate::names::{Author, FrameNames, Role};

/// A parked thread runs for less than this share of its time,
const PARKED_RUNNING_SHARE: f64 = 0.001;
/// or has no more running samples than this, which its start alone may give it.
const SAMPLES_OF_A_START: u64 = 2;
/// A timer's tick gives a thread up to this many nanoseconds, however briefly the thread has run.
const LONGEST_TICK: f64 = 1e7;
/// A parked thread also spends more than this share of its time blocked in one stack.
const PARKED_WAITING_SHARE: f64 = 0.95;

/// How a thread spends its time. Time without a CPU is the machine's doing, and is left out.
#[derive(Clone, Copy, Default)]
struct ThreadActivity {
    time: f64,
    running_time: f64,
    running_samples: u64,
    /// The most time that it is blocked in one stack.
    longest_wait: f64,
    /// Whether it has a frame of the program's language beyond the standard library.
    runs_the_program: bool,
    /// Such a wait says much about the program, however long it is.
    waits_for_lock: bool,
}

impl ThreadActivity {
    fn is_parked(&self) -> bool {
        let hardly_runs = self.running_time < PARKED_RUNNING_SHARE * self.time
            || self.running_samples <= SAMPLES_OF_A_START
            || self.running_time <= LONGEST_TICK;
        hardly_runs && self.longest_wait > PARKED_WAITING_SHARE * self.time
    }
}

/// For each thread, whether it is idle: parked in one place, or a runtime's helper that never runs the program's
/// code. If that is true of all threads, none is idle.
pub(crate) fn idle_threads(report: &Report, names: &FrameNames) -> Vec<bool> {
    let threads = &report.stacks.threads;
    let activities = activities(report, names);
    let mut pids_running_the_program = FxHashSet::default();
    for (thread, activity) in threads.iter().zip(&activities) {
        if activity.runs_the_program {
            pids_running_the_program.insert(thread.pid);
        }
    }

    let mut idle = Vec::new();
    let mut any_works = false;
    for (thread, activity) in threads.iter().zip(&activities) {
        // An event loop may wait on the main thread, with no frame of the program's.
        let is_main = thread.tid == thread.pid;
        let is_helper =
            !is_main && !activity.runs_the_program && pids_running_the_program.contains(&thread.pid);
        let is_parked = activity.is_parked() && !activity.waits_for_lock;
        let is_idle = activity.longest_wait > 0.0 && (is_parked || is_helper);
        any_works |= !is_idle && activity.time > 0.0;
        idle.push(is_idle);
    }
    if !any_works {
        idle.fill(false);
    }
    idle
}

fn activities(report: &Report, names: &FrameNames) -> Vec<ThreadActivity> {
    let is_of_the_program =
        |place| names.place(place).role == Role::Language && names.own(place).author != Author::Standard;
    let has_the_program =
        report.stacks.tree().descend(false, |caller_has, place| caller_has || is_of_the_program(place));

    let mut activities = vec![ThreadActivity::default(); report.stacks.threads.len()];
    let mut waits = FxHashMap::<(u32, StackId), f64>::default();
    for sample in report.samples().filter(|sample| matches!(sample.state, State::Running | State::Blocked)) {
        let activity = &mut activities[sample.thread as usize];
        let weight = sample.weight as f64;
        activity.time += weight;
        activity.runs_the_program |= has_the_program[sample.stack.index()];
        if sample.state == State::Blocked {
            let wait = waits.entry((sample.thread, sample.stack)).or_default();
            *wait += weight;
            activity.longest_wait = activity.longest_wait.max(*wait);
            let leaf = report.stacks.frames_of(sample.stack).next();
            let is_for_lock =
                leaf.is_some_and(|leaf| report.stacks.frame(leaf).label() == Some(FrameLabel::Lock));
            activity.waits_for_lock |= is_for_lock && *wait > LONGEST_TICK;
        } else {
            activity.running_time += weight;
            activity.running_samples += u64::from(sample.count);
        }
    }
    activities
}
