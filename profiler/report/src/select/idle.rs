//! Finds the threads whose waiting says nothing about the program.

use jitperf_stacks::{StackId, State};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Report;
use crate::names::{Author, Names, Role};

/// A parked thread runs for less than this share of its time, or has no more samples than starting may give it.
const RESTLESS: f64 = 0.001;
const SAMPLES_OF_A_START: u64 = 2;
/// It spends this share of its time in one wait. Time without a CPU is the machine's doing, and does not count.
const PARKED: f64 = 0.95;

#[derive(Clone, Copy, Default)]
struct Habits {
    time: f64,
    running: f64,
    running_samples: u64,
    longest_wait: f64,
    runs_the_program: bool,
}

/// For each thread, whether it is parked in one place, or is a helper of a runtime that never runs the program's
/// code. If that is true of all, none is idle.
pub(crate) fn idle_threads(report: &Report, names: &Names) -> Vec<bool> {
    let stacks = report.stacks;
    let mut has_program = vec![false];
    for (caller, frame) in stacks.all().filter_map(|stack| stacks.pop(stack)) {
        let place = &names.places[frame as usize];
        let is_program = place.role == Role::Language && names.own(frame).author != Author::Standard;
        has_program.push(is_program || has_program[caller.index()]);
    }
    let mut habits = vec![Habits::default(); stacks.threads.len()];
    let mut waits = FxHashMap::<(u32, StackId), f64>::default();
    for sample in report.samples().filter(|sample| sample.state != State::Preempted) {
        let (habits, weight) = (&mut habits[sample.thread as usize], sample.weight as f64);
        habits.time += weight;
        habits.runs_the_program |= has_program[sample.stack.index()];
        if sample.state == State::Blocked {
            let wait = waits.entry((sample.thread, sample.stack)).or_default();
            *wait += weight;
            habits.longest_wait = habits.longest_wait.max(*wait);
        } else {
            habits.running += weight;
            habits.running_samples += u64::from(sample.count);
        }
    }
    let threads = || stacks.threads.iter().zip(&habits);
    let hosts: FxHashSet<_> = threads().filter(|it| it.1.runs_the_program).map(|it| it.0.pid).collect();
    let idle = threads().map(
        |(thread, &Habits { time, running, running_samples, longest_wait, runs_the_program })| {
            let hardly_runs = running < RESTLESS * time || running_samples <= SAMPLES_OF_A_START;
            let is_parked = hardly_runs && longest_wait > PARKED * time;
            // An event loop may wait on the main thread, with no frame of the program's.
            let is_helper = hosts.contains(&thread.pid) && !runs_the_program && thread.tid != thread.pid;
            longest_wait > 0.0 && (is_parked || is_helper)
        },
    );
    let idle: Vec<_> = idle.collect();
    let works = idle.iter().zip(&habits).any(|(idle, habits)| !idle && habits.time > 0.0);
    idle.into_iter().map(|idle| idle && works).collect()
}
