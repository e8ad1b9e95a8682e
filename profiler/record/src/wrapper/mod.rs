//! Stands between the program and whoever has started us, so that neither notices. It knows nothing of sampling, and
//! goes on whatever becomes of that.

mod program;
mod relay;

use std::ffi::c_int;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jitperf_target::procfs;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, getpid, kill_process};

pub(crate) use self::program::wait_for_end;
use self::program::{Program, SIGNALLED};
use self::relay::{REQUESTS_TO_END, SignalRelay};
use crate::setup::crashes;
use crate::sys::{self, Signals};
use crate::{Messages, RecordOptions};

/// How long the program has to end after our SIGTERM.
const TIME_TO_END: Duration = Duration::from_secs(5);
/// How much longer its descendants have.
const TIME_FOR_DESCENDANTS: Duration = Duration::from_secs(1);
/// A request to stop from another thread is noticed within this time.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// How a run has ended.
#[derive(Clone, Copy)]
pub struct Exit {
    /// The program's exit status, as a shell gives it.
    status: u8,
    /// Whether the program has succeeded, or has been ended on purpose.
    pub(crate) is_success: bool,
    has_died_of_ctrl_c: bool,
}

impl Exit {
    fn on_purpose(status: u8) -> Self {
        Self { status, is_success: true, has_died_of_ctrl_c: false }
    }

    /// Whether the program has died of a fault, or is a shell that says so of its last command.
    pub(crate) fn is_crash(self) -> bool {
        self.status.checked_sub(SIGNALLED).is_some_and(|signal| crashes::is_fault(signal.into()))
    }

    /// Gives the exit code that the program had, or dies of SIGINT if the program has.
    ///
    /// A shell leaves a script or a loop only if its own child has died of Ctrl-C.
    pub fn imitate(self) -> ExitCode {
        if self.has_died_of_ctrl_c {
            let _ = kill_process(getpid(), Signal::INT);
        }
        self.status.into()
    }
}

/// Starts the program, passes signals on to it, and learns how it ends.
pub struct Wrapper<'a> {
    options: &'a RecordOptions,
    signals: Signals,
    program: Option<Program>,
    /// Only a program that is sampled has one. With `-p`, signals are for us.
    relay: Option<SignalRelay>,
    /// Whether the command has yet to start, and might.
    may_start: bool,
    deadline: Option<Instant>,
    /// Any thread may set this flag, which ends the run as the end of `--duration` does.
    pub stop: Arc<AtomicBool>,
}

impl<'a> Wrapper<'a> {
    /// Takes over the process's signals until the wrapper is dropped, so call this before starting any thread.
    pub fn new(options: &'a RecordOptions) -> Result<Self> {
        ensure!(
            !options.command.is_empty() || !options.attach.is_empty(),
            "name a command or a process to record"
        );
        Ok(Self {
            options,
            signals: Signals::catch(&signals_to_catch(options))?,
            program: None,
            relay: None,
            may_start: true,
            deadline: None,
            stop: Arc::default(),
        })
    }

    /// The command as the user has given it.
    pub fn plain_command(&self) -> Option<Command> {
        let (program, arguments) = self.options.command.split_first()?;
        let mut command = Command::new(program);
        command.args(arguments);
        Some(command)
    }

    /// Whether the command is what is sampled, and does not only set how long to record.
    pub fn wraps(&self) -> bool {
        self.options.attach.is_empty()
    }

    /// The pid of the command, if that is what is sampled and it has started.
    pub(crate) fn wrapped_pid(&self) -> Option<u32> {
        self.program.as_ref().filter(|_| self.wraps()).map(|program| program.pid)
    }

    /// Whether the command has not started, and a further try might work.
    pub fn may_start(&self) -> bool {
        self.may_start
    }

    /// Starts the command if there is one, and the time of `--duration`.
    pub fn start(&mut self, command: Option<Command>) -> Result<()> {
        if let Some(mut command) = command {
            self.signals.exempt(&mut command);
            sys::pass_on_pid_variables(&mut command)?;
            let program = match Program::start(&mut command) {
                Ok(program) => self.program.insert(program),
                Err(error) => {
                    // Any other failure may be for want of what the sampling has taken, such as descriptors.
                    self.may_start =
                        !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied);
                    return Err(error)
                        .with_context(|| format!("cannot run {}", command.get_program().display()));
                }
            };
            self.may_start = false;
            if self.options.attach.is_empty() {
                self.relay = Some(SignalRelay::new(program.pid, &self.options.command));
            }
        }
        self.deadline = self.options.duration.and_then(|duration| Instant::now().checked_add(duration));
        Ok(())
    }

    /// How long the caller may sleep before [`Wrapper::is_over`], unless our descriptor can be read.
    pub(crate) fn timeout(&self) -> Duration {
        let due = self.relay.as_ref().and_then(SignalRelay::due).into_iter().chain(self.deadline).min();
        due.map_or(LONGEST_SLEEP, |due| due.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP))
    }

    /// Acts on the signals that have come, and says whether the run is to end.
    pub(crate) fn is_over(&mut self, messages: &mut Messages) -> bool {
        self.handle_signals(messages);
        self.status().is_some()
            || self.stop.load(Relaxed)
            || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Takes the signals that have come, passes on those that are due, and notices the end of the program.
    fn handle_signals(&mut self, messages: &mut Messages) {
        // The first process of a container inherits its orphans.
        let reaps_orphans = self.wraps() && std::process::id() == 1;
        self.take_signals();
        if let Some(program) = &mut self.program {
            program.reap(reaps_orphans);
        }
        let is_running = self.status().is_none();
        match &mut self.relay {
            Some(relay) if is_running => relay.run(&self.signals, messages),
            // The signal that has ended the program may have reached us a moment later.
            _ => self.take_signals(),
        }
    }

    fn take_signals(&mut self) {
        if let Some(relay) = &mut self.relay {
            relay.receive(&self.signals);
            return;
        }
        while let Some(signal) = self.signals.take() {
            if REQUESTS_TO_END.contains(&signal.number) {
                self.stop.store(true, Relaxed);
            }
        }
    }

    fn status(&self) -> Option<u8> {
        self.program.as_ref()?.status
    }

    /// Waits until the run is over, if there is a command. This is for a run in which nothing is sampled.
    pub fn wait(&mut self, messages: &mut Messages) {
        while self.program.is_some() && !self.is_over(messages) {
            let _interrupted =
                poll(&mut [PollFd::new(self, PollFlags::IN)], self.timeout().try_into().ok().as_ref());
        }
    }

    /// Ends the command if it is still running, and says how the run has ended.
    pub fn finish(&mut self, messages: &mut Messages) -> Exit {
        self.handle_signals(messages);
        let Some(&Program { pid, status, fatal_signal }) = self.program.as_ref() else {
            return Exit::on_purpose(0);
        };
        let Some(status) = status else { return Exit::on_purpose(self.terminate(pid, messages)) };
        let was_asked_to_end =
            self.relay.as_ref().map_or(self.stop.load(Relaxed), |relay| relay.was_asked_to_end);
        let has_seen_ctrl_c = self.relay.as_ref().is_some_and(|relay| relay.has_seen_ctrl_c);
        Exit {
            status,
            is_success: status == 0 || was_asked_to_end,
            has_died_of_ctrl_c: has_seen_ctrl_c && fatal_signal == Some(libc::SIGINT),
        }
    }

    /// Ends the program and its descendants, and returns the program's status. Death by our SIGTERM gives 0.
    fn terminate(&mut self, pid: u32, messages: &mut Messages) -> u8 {
        let mut family = Vec::from_iter(procfs::family(&[pid]));
        for member in family.iter().filter_map(|&pid| Pid::from_raw(pid.cast_signed())) {
            // The process may have ended by itself.
            let _ = kill_process(member, Signal::TERM);
        }
        self.stop.store(false, Relaxed);
        self.deadline = Some(Instant::now() + TIME_TO_END);
        self.wait(messages);
        wait_for_end(
            &mut family,
            if self.status().is_some() { TIME_FOR_DESCENDANTS } else { Duration::ZERO },
        );
        if let Some(pid) = family.first() {
            messages.warn(format_args!("process {pid} is still running after SIGTERM"));
        }
        self.status().filter(|&status| status != SIGNALLED + libc::SIGTERM as u8).unwrap_or(0)
    }
}

/// A sampled command gets all our signals. With `-p`, we catch only those that end the recording or must not kill us.
fn signals_to_catch(options: &RecordOptions) -> Vec<c_int> {
    if options.attach.is_empty() {
        return Signals::all();
    }
    // With SIGXFSZ caught, a limit on file size is an error like a full disk.
    let mut numbers = vec![libc::SIGINT, libc::SIGTERM, libc::SIGQUIT, libc::SIGCHLD, libc::SIGXFSZ];
    if !sys::is_ignored(libc::SIGHUP) {
        numbers.push(libc::SIGHUP);
    }
    numbers
}

/// The descriptor can be read when a signal has come.
impl AsFd for Wrapper<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}
