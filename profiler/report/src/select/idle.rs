//! Finds the waiting that says nothing about the program: that of idle threads, and of a main thread for its workers.

use jitperf_stacks::{Frame, FrameLabel, SampledThread, StackId, StackSample, State};
use rustc_hash::FxHashMap;

use crate::Report;
use crate::names::{Author, FrameNames, WaitHint};

/// A parked thread runs for less than this share of its time,
const PARKED_RUNNING_SHARE: f64 = 0.001;
/// or has no more running samples than this, which its start alone may give it.
const SAMPLES_OF_A_START: u64 = 2;
/// A timer's tick gives a thread up to this many nanoseconds, however briefly the thread has run.
const LONGEST_TICK: f64 = 1e7;
/// A parked thread also spends more than this share of its time blocked in one stack.
const PARKED_WAITING_SHARE: f64 = 0.95;
/// What is left must be this share of the longest life of a thread. Otherwise the program waits for something else.
const LEAST_SHARE_LEFT: f64 = 0.25;

/// The default has no such waiting.
#[derive(Default)]
pub(crate) struct IdleTime {
    /// For each thread.
    threads: Vec<Idleness>,
    /// For each stack.
    stacks: Vec<StackContents>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Idleness {
    Never,
    WhileJoining,
    BetweenJobs,
    Always,
}

#[derive(Clone, Copy, Default)]
struct StackContents {
    /// The author that is nearest to the user, among those of its functions in the program's language.
    author: Option<Author>,
    hint: Option<WaitHint>,
    waits_for_lock: bool,
    is_unsampled: bool,
}

/// How a thread spends its time. Time without a CPU is the machine's doing, and is left out.
#[derive(Clone, Copy, Default)]
struct ThreadActivity {
    time: f64,
    running_time: f64,
    running_samples: u64,
    /// The most time that it is blocked in one stack, and that stack.
    longest_wait: f64,
    of_longest_wait: StackContents,
    /// As [`StackContents::author`], for all of its stacks.
    author: Option<Author>,
    joining_time: f64,
    time_between_jobs: f64,
}

impl IdleTime {
    pub(crate) fn find(report: &Report, names: &FrameNames) -> Self {
        let stacks = report.stacks.tree().descend(StackContents::default(), |caller, place| {
            let frame = report.stacks.frame(place);
            let author = names.author(place);
            StackContents {
                author: nearer(caller.author, author),
                hint: caller.hint_with_callee(author, names.place(place).wait),
                waits_for_lock: frame.label() == Some(FrameLabel::Lock),
                is_unsampled: &*frame.function == Frame::UNSAMPLED,
            }
        });
        let activities = activities(report, &stacks);
        let mut authors = FxHashMap::<u32, Option<Author>>::default();
        for (thread, activity) in report.stacks.threads.iter().zip(&activities) {
            let author = authors.entry(thread.pid).or_default();
            *author = nearer(*author, activity.author);
        }

        let mut threads = Vec::new();
        let mut time_left = 0.0;
        for (thread, activity) in report.stacks.threads.iter().zip(&activities) {
            let idleness = activity.idleness(thread, authors[&thread.pid]);
            time_left += match idleness {
                Idleness::Never => activity.time,
                Idleness::WhileJoining => activity.time - activity.joining_time,
                Idleness::BetweenJobs => activity.time - activity.time_between_jobs,
                Idleness::Always => activity.running_time,
            };
            threads.push(idleness);
        }
        let longest_life = activities.iter().map(|activity| activity.time).fold(0.0, f64::max);
        if time_left < LEAST_SHARE_LEFT * longest_life {
            // The main thread's wait is then the answer, or else that of every thread.
            let has_main = threads.contains(&Idleness::WhileJoining);
            for idleness in
                threads.iter_mut().filter(|idleness| !has_main || **idleness == Idleness::WhileJoining)
            {
                *idleness = Idleness::Never;
            }
        }
        Self { threads, stacks }
    }

    pub(crate) fn has(&self, sample: &StackSample) -> bool {
        let has_hint = |hint| self.stacks[sample.stack.index()].hint == Some(hint);
        match self.threads.get(sample.thread as usize).filter(|_| sample.state == State::Blocked) {
            Some(Idleness::Always) => true,
            Some(Idleness::WhileJoining) => has_hint(WaitHint::ForWorkers),
            Some(Idleness::BetweenJobs) => has_hint(WaitHint::ForWork),
            Some(Idleness::Never) | None => false,
        }
    }

    pub(crate) fn is_always_idle(&self, thread: u32) -> bool {
        self.threads.get(thread as usize) == Some(&Idleness::Always)
    }

    /// The number of threads of which some waiting is left out.
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.iter().filter(|&&idleness| idleness != Idleness::Never).count()
    }
}

fn nearer(one: Option<Author>, other: Option<Author>) -> Option<Author> {
    one.into_iter().chain(other).min()
}

impl StackContents {
    /// `author` is `None` for a callee in native code.
    fn hint_with_callee(self, author: Option<Author>, of_callee: Option<WaitHint>) -> Option<WaitHint> {
        match self.hint {
            // A runtime may join a thread of its own for any reason.
            hint if author.is_none() && self.author.is_some() => hint,
            Some(WaitHint::InJob) => self.hint,
            _ if of_callee == Some(WaitHint::InJob) || author == Some(Author::User) => of_callee,
            Some(WaitHint::ForSignal) | None => of_callee,
            hint => hint,
        }
    }
}

impl ThreadActivity {
    /// `of_program` is the nearest author in the thread's process. A program that is installed as a package has no user's code.
    fn idleness(&self, thread: &SampledThread, of_program: Option<Author>) -> Idleness {
        // Java runs its `main` in a second thread.
        let is_main = thread.tid == thread.pid || thread.name == "main";
        // In a native program, nothing tells a helper from the program's own threads. An event loop may wait on the main
        // thread, with no frame of the program's.
        let is_runtimes_helper = of_program.is_some() && self.author.is_none() && !is_main;
        let wait = self.of_longest_wait;
        let is_dull = match wait.hint {
            Some(WaitHint::ForWork | WaitHint::ForItem) => true,
            Some(WaitHint::ForSignal) => wait.author != of_program,
            // The thread has run the language only at its start or its end.
            None => wait.author.is_none() && of_program.is_some() && !is_main,
            _ => false,
        };
        if self.longest_wait > 0.0
            && (is_runtimes_helper || (self.is_parked() && is_dull && !wait.waits_for_lock))
        {
            Idleness::Always
        } else if self.joining_time > 0.0 && (is_main || thread.name == thread.process_name) {
            Idleness::WhileJoining
        } else if self.time_between_jobs > 0.0 {
            Idleness::BetweenJobs
        } else {
            Idleness::Never
        }
    }

    fn is_parked(&self) -> bool {
        let hardly_runs = self.running_time < PARKED_RUNNING_SHARE * self.time
            || self.running_samples <= SAMPLES_OF_A_START
            || self.running_time <= LONGEST_TICK;
        hardly_runs && self.longest_wait > PARKED_WAITING_SHARE * self.time
    }
}

fn activities(report: &Report, stacks: &[StackContents]) -> Vec<ThreadActivity> {
    let mut activities = vec![ThreadActivity::default(); report.stacks.threads.len()];
    let mut waits = FxHashMap::<(u32, StackId), f64>::default();
    for sample in report.samples().filter(|sample| matches!(sample.state, State::Running | State::Blocked)) {
        let activity = &mut activities[sample.thread as usize];
        let contents = stacks[sample.stack.index()];
        // Such time is of the whole process, and is only filed under its first thread.
        if contents.is_unsampled {
            continue;
        }
        let weight = sample.weight as f64;
        activity.time += weight;
        activity.author = nearer(activity.author, contents.author);
        if sample.state == State::Running {
            activity.running_time += weight;
            activity.running_samples += u64::from(sample.count);
            continue;
        }
        match contents.hint {
            Some(WaitHint::ForWorkers) => activity.joining_time += weight,
            Some(WaitHint::ForWork) => activity.time_between_jobs += weight,
            _ => {}
        }
        let wait = waits.entry((sample.thread, sample.stack)).or_default();
        *wait += weight;
        if *wait > activity.longest_wait {
            activity.longest_wait = *wait;
            activity.of_longest_wait = contents;
        }
    }
    activities
}
