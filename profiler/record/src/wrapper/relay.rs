//! Passes each signal that we get on to the program, unless the program has got it too.

use std::collections::VecDeque;
use std::ffi::{OsString, c_int};
use std::ops::Range;
use std::time::{Duration, Instant};

use jitperf_target::procfs;
use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU};
use rustix::process::{Pid, Signal, getpgid, getpgrp, getpid, kill_process, setpgid};

use crate::Messages;
use crate::sys::{Caught, Signals, Witness};

/// A sender may signal us first and then the others, as `timeout` and systemd do. A signal waits this long for that.
const GRACE: Duration = Duration::from_millis(50);
/// A program may tidy its terminal before it stops. If it takes longer, a second Ctrl-Z stops us.
const TIME_TO_SUSPEND: Duration = Duration::from_secs(2);
const SUSPENDING: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
pub(super) const REQUESTS_TO_END: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

pub(super) struct Relay {
    program: u32,
    /// Without one, every signal is passed on.
    witness: Option<Witness>,
    /// In order of arrival, each with the time at which its grace ends.
    waiting: VecDeque<(Instant, Caught)>,
    /// When job control last asked for a stop.
    suspended_at: Option<Instant>,
    pub(super) was_asked_to_end: bool,
    pub(super) has_seen_ctrl_c: bool,
}

impl Relay {
    pub(super) fn new(program: u32, command: &[OsString]) -> Self {
        let witness = Witness::start(own_words(command)).ok();
        Self {
            program,
            witness,
            waiting: VecDeque::new(),
            suspended_at: None,
            was_asked_to_end: false,
            has_seen_ctrl_c: false,
        }
    }

    /// When [`Relay::run`] has more to do, without a further signal.
    pub(super) fn due(&self) -> Option<Instant> {
        self.waiting.front().map(|&(due, _)| due)
    }

    /// Passes on the signals that are due. The program must not have been reaped.
    pub(super) fn run(&mut self, signals: &Signals, messages: &mut Messages) {
        while let Some((_, signal)) = self.waiting.pop_front_if(|(due, _)| *due <= Instant::now()) {
            if !self.has_reached_the_program(signal.number, signals)
                && let Err(error) = signal.send_to(self.program)
            {
                messages
                    .warn(format_args!("cannot pass signal {} on to the program: {error}", signal.number));
            }
        }
        self.keep_witness_beside_program();
        self.suspend_with_program();
    }

    pub(super) fn receive(&mut self, signals: &Signals) {
        while let Some(signal) = signals.take() {
            if is_about_us(signal) {
                continue;
            }
            // As in the kernel, a stop and a continuation cancel each other.
            if signal.number == SIGCONT {
                self.waiting.retain(|(_, other)| !SUSPENDING.contains(&other.number));
                self.suspended_at = None;
            } else if SUSPENDING.contains(&signal.number) {
                self.waiting.retain(|(_, other)| other.number != SIGCONT);
                self.suspended_at = Some(Instant::now());
            }
            self.was_asked_to_end |= REQUESTS_TO_END.contains(&signal.number);
            self.has_seen_ctrl_c |= signal.number == SIGINT && signal.is_from_kernel;
            self.waiting.push_back((Instant::now() + GRACE, signal));
        }
    }

    fn has_reached_the_program(&mut self, number: c_int, signals: &Signals) -> bool {
        let mut has_reached = false;
        // Several signals of one kind become one in the witness, so its word goes for all that have come by now.
        while self.ask_witness(number) {
            self.receive(signals);
            self.waiting.retain(|(_, other)| other.number != number);
            has_reached = true;
        }
        has_reached
    }

    fn ask_witness(&mut self, number: c_int) -> bool {
        let answer = self.witness.as_mut().and_then(|witness| witness.has_seen(number).ok());
        if answer.is_none() {
            self.witness = None;
        }
        answer == Some(true)
    }

    /// A program that has left our process group gets none of that group's signals, so the witness must not either.
    fn keep_witness_beside_program(&self) {
        let pid = |number: u32| Pid::from_raw(number.cast_signed());
        let Some(witness) = self.witness.as_ref().and_then(|witness| pid(witness.pid)) else { return };
        if getpgid(pid(self.program)).is_ok_and(|group| group != getpgrp()) {
            let _ = setpgid(Some(witness), Some(witness));
        }
    }

    /// A shell gets its terminal back only when its own child stops.
    fn suspend_with_program(&mut self) {
        let is_asked = self.suspended_at.is_some_and(|time| time.elapsed() < TIME_TO_SUSPEND);
        if is_asked && self.waiting.is_empty() && procfs::stat(self.program).is_some_and(|it| it.state == 'T')
        {
            self.suspended_at = None;
            let _ = kill_process(getpid(), Signal::STOP);
        }
    }
}

/// A child's end, our own limit on CPU time, or a write of ours that has failed.
fn is_about_us(signal: Caught) -> bool {
    signal.number == SIGCHLD
        || (signal.number == SIGXCPU && signal.is_from_kernel)
        || signal.sender == Some(std::process::id())
}

/// The addresses of our command line, without the program's words at its end.
fn own_words(command: &[OsString]) -> Range<usize> {
    let addresses = procfs::own_stat().and_then(|stat| stat.arg_start.zip(stat.arg_end));
    let (start, end) = addresses.map_or((0, 0), |(start, end)| (start as usize, end as usize));
    let is_at_end = Vec::from_iter(std::env::args_os()).ends_with(command);
    let size = if is_at_end { command.iter().map(|word| word.len() + 1).sum() } else { 0 };
    start..end.saturating_sub(size).max(start)
}
