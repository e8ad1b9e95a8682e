//! Passes each signal that we get on to the program, unless the program has got it too.

use std::collections::VecDeque;
use std::ffi::{OsString, c_int};
use std::ops::Range;
use std::time::{Duration, Instant};

use jitperf_target::procfs;
use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU};
use rustix::process::{Pid, Signal, getpgid, getpgrp, getpid, kill_process, setpgid};

use crate::Messages;
use crate::sys::{CaughtSignal, SignalProbe, Signals};

/// A sender may signal us first and then the others, as `timeout` and systemd do. A signal waits this long for that.
const GRACE: Duration = Duration::from_millis(50);
/// A program may tidy its terminal before it stops. If it takes longer, a second Ctrl-Z stops us.
const TIME_TO_SUSPEND: Duration = Duration::from_secs(2);
const SUSPENDING: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
pub(super) const REQUESTS_TO_END: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

pub(super) struct SignalRelay {
    program: u32,
    /// Tells which signals have reached the program too. Without a probe, every signal is passed on.
    probe: Option<SignalProbe>,
    /// In order of arrival.
    waiting: VecDeque<WaitingSignal>,
    /// When job control last asked for a stop.
    suspended_at: Option<Instant>,
    pub(super) was_asked_to_end: bool,
    pub(super) has_seen_ctrl_c: bool,
}

struct WaitingSignal {
    signal: CaughtSignal,
    /// When its [`GRACE`] ends.
    due: Instant,
}

impl SignalRelay {
    pub(super) fn new(program: u32, command: &[OsString]) -> Self {
        let probe = SignalProbe::start(own_words(command)).ok();
        Self {
            program,
            probe,
            waiting: VecDeque::new(),
            suspended_at: None,
            was_asked_to_end: false,
            has_seen_ctrl_c: false,
        }
    }

    /// When [`SignalRelay::run`] has more to do, without a further signal.
    pub(super) fn due(&self) -> Option<Instant> {
        self.waiting.front().map(|waiting| waiting.due)
    }

    /// Passes on the signals that are due. The program must not have been reaped.
    pub(super) fn run(&mut self, signals: &Signals, messages: &mut Messages) {
        while let Some(WaitingSignal { signal, .. }) =
            self.waiting.pop_front_if(|waiting| waiting.due <= Instant::now())
        {
            if !self.has_reached_the_program(signal.number, signals)
                && let Err(error) = signal.send_to(self.program)
            {
                messages
                    .warn(format_args!("cannot pass signal {} on to the program: {error}", signal.number));
            }
        }
        self.keep_probe_beside_program();
        self.suspend_with_program();
    }

    /// Queues the signals that have come.
    pub(super) fn receive(&mut self, signals: &Signals) {
        while let Some(signal) = signals.take() {
            if is_about_us(signal) {
                continue;
            }
            // As in the kernel, a stop and a continuation cancel each other.
            if signal.number == SIGCONT {
                self.waiting.retain(|other| !SUSPENDING.contains(&other.signal.number));
                self.suspended_at = None;
            } else if SUSPENDING.contains(&signal.number) {
                self.waiting.retain(|other| other.signal.number != SIGCONT);
                self.suspended_at = Some(Instant::now());
            }
            self.was_asked_to_end |= REQUESTS_TO_END.contains(&signal.number);
            self.has_seen_ctrl_c |= signal.number == SIGINT && signal.is_from_kernel;
            self.waiting.push_back(WaitingSignal { signal, due: Instant::now() + GRACE });
        }
    }

    fn has_reached_the_program(&mut self, number: c_int, signals: &Signals) -> bool {
        let mut has_reached = false;
        // Several signals of one kind merge into one in the probe, so its answer holds for all that have come by now.
        while self.ask_probe(number) {
            self.receive(signals);
            self.waiting.retain(|other| other.signal.number != number);
            has_reached = true;
        }
        has_reached
    }

    fn ask_probe(&mut self, number: c_int) -> bool {
        let Some(probe) = &mut self.probe else { return false };
        match probe.has_seen(number) {
            Ok(has_seen) => has_seen,
            Err(_) => {
                self.probe = None;
                false
            }
        }
    }

    /// A program that has left our process group gets none of that group's signals, so the probe must not either.
    fn keep_probe_beside_program(&self) {
        let pid = |number: u32| Pid::from_raw(number.cast_signed());
        let Some(probe) = self.probe.as_ref().and_then(|probe| pid(probe.pid)) else { return };
        if getpgid(pid(self.program)).is_ok_and(|group| group != getpgrp()) {
            let _ = setpgid(Some(probe), Some(probe));
        }
    }

    /// A shell gets its terminal back only when its own child stops.
    fn suspend_with_program(&mut self) {
        let is_asked = self.suspended_at.is_some_and(|time| time.elapsed() < TIME_TO_SUSPEND);
        if is_asked && self.waiting.is_empty() && is_suspended(self.program) {
            self.suspended_at = None;
            let _ = kill_process(getpid(), Signal::STOP);
        }
    }
}

/// A traced process has another state when it is suspended. It also has that state at each sample, but not for long.
fn is_suspended(pid: u32) -> bool {
    const LOOKS: usize = 10;
    for _ in 0..LOOKS {
        match procfs::stat(pid).map(|stat| stat.state) {
            Some('T') => return true,
            Some('t') => std::thread::sleep(Duration::from_millis(1)),
            _ => return false,
        }
    }
    true
}

/// Whether the signal reports a child's end, our own limit on CPU time, or a write of ours that has failed.
fn is_about_us(signal: CaughtSignal) -> bool {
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
