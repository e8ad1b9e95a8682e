//! Samples from a POSIX timer on each thread's CPU clock. They take no privilege and no `perf_event_open`.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `plan` | Divides the work between timers and perf |
//! | `samples` | Writes the ticks that the preload library and the tracer send |
//! | `untimed` | Finds the processes that run without the preload library |
//! | `tracer` | Gives those their timers from outside |
//! | `watcher` | Reports processes and mappings, where perf does not |

mod plan;
mod samples;
mod searches;
mod tracer;
mod untimed;
mod watcher;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;
use std::{io, mem};

use anyhow::{Context, Result, bail};
use jitperf_engine::SECOND;
use jitperf_perf_data::{Schema, Unit};
use jitperf_sampler::timer::{News, Notice, SETTINGS_VARIABLE, Tick};

use self::plan::{Kernel, PerfReach, Plan};
use self::samples::TickWriter;
use self::untimed::Untimed;
use self::watcher::Watcher;
use super::interpreter::ProcessInterpreter;
use super::round::{Round, Wakeups};
use super::tasks::{TaskEvent, Tasks};
use super::{EventDescription, Opening, SharedState, Source, perf};
use crate::{Messages, RecordOptions, SamplingEvent, attach, machine, sys};

/// The mailbox is emptied after so many of the timers' intervals.
const INTERVALS_IN_A_ROUND: u64 = 5;

struct TimerSource {
    event: EventDescription,
    plan: Plan,
    /// Whether the command gets the preload library.
    is_preloaded: bool,
    /// Whether the frames of blocked threads are wanted, which the recorder reads itself.
    reads_from_outside: bool,
    ticks: TickWriter,
    untimed: Untimed,
    /// Only a recording without perf has one.
    watcher: Option<Watcher>,
    /// The processes that have told of an interpreter in the last round.
    new_interpreters: BTreeSet<u32>,
}

pub(super) fn open(opening: &mut Opening<'_>, messages: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let options = opening.options;
    if options.event.is_some_and(|event| event != SamplingEvent::Timer) {
        return Ok(None);
    }
    let reach = match &opening.event {
        None => PerfReach::Nothing,
        Some(event) if event.has_kernel_frames => PerfReach::Everything,
        Some(_) => PerfReach::UserSpace,
    };
    if let Err(error) = sys::try_timer() {
        match opening.perf_refusal.take() {
            Some(refusal) => {
                bail!("{}\nCPU timers are refused too ({error}).", perf::explain_refusal(refusal))
            }
            None if reach == PerfReach::Nothing => {
                bail!("the kernel refuses CPU timers (timer_create: {error})")
            }
            None => return Ok(None),
        }
    }

    let frequency = opening.event.as_ref().map_or(opening.frequency, |event| event.frequency);
    let plan = Plan::new(options, frequency, reach, &Kernel::running());
    let is_preloaded = options.setup && opening.attached.is_empty();
    opening.timers_of_interpreters = plan.settings.later_coverage_with_walker;
    let event = match &mut opening.event {
        Some(event) => {
            if !options.user_only && !plan.misses_kernel {
                // The timers add the time in the kernel, so the name loses perf's `:u`.
                event.name = SamplingEvent::CpuClock.name().into();
            }
            event.clone()
        }
        None => {
            refuse_if_forbidden(opening.attached)?;
            warn_of_limits(options, &plan, messages);
            event_without_perf(options, plan.frequency, opening.perf_refusal.is_some())
        }
    };

    let schema = Schema::new(vec![event.attr.clone()]).context("no event")?;
    let is_alone = reach == PerfReach::Nothing;
    Ok(Some(Box::new(TimerSource {
        ticks: TickWriter::new(event.attr.clone(), (SECOND / u64::from(event.frequency)).max(1)),
        untimed: Untimed::new(&plan, opening.mailbox, is_alone),
        watcher: is_alone.then(|| Watcher::new(schema, opening.mailbox.address(), options.wall)),
        event,
        plan,
        is_preloaded,
        reads_from_outside: options.wall,
        new_interpreters: BTreeSet::new(),
    })))
}

fn refuse_if_forbidden(attached: &[u32]) -> Result<()> {
    if let Some(pid) = attached.iter().find(|&&pid| attach::is_forbidden(pid)) {
        bail!(
            "cannot look into process {pid}\nIt is another user's, or has changed its privileges. Run jitperf as that \
             user or with sudo; in a container, add `--cap-add SYS_PTRACE`."
        );
    }
    Ok(())
}

fn warn_of_limits(options: &RecordOptions, plan: &Plan, messages: &mut Messages) {
    if !options.is_live && options.frequency.is_some_and(|wanted| wanted > plan.frequency) {
        messages
            .warn(format_args!("timers cannot be faster than the kernel's tick of {} Hz", plan.frequency));
    }
    if plan.misses_kernel {
        messages
            .warn("on so old a kernel a timer would interrupt system calls, so their time stays unsampled");
    }
}

fn event_without_perf(options: &RecordOptions, frequency: u32, is_perf_refused: bool) -> EventDescription {
    let modifier = if options.user_only { ":u" } else { "" };
    let reason = if is_perf_refused { "perf_event_open is refused, so " } else { "" };
    let mut cpus = machine::listed_cpus();
    cpus.extend(machine::allowed_cpus(&[sys::OWN_THREAD]));
    EventDescription {
        name: format!("{}{modifier}", SamplingEvent::CpuClock.name()),
        unit: Unit::Nanoseconds,
        attr: perf::imitation(options, frequency),
        frequency,
        has_kernel_frames: false,
        without_perf: Some(reason),
        cpus: Vec::from_iter(cpus),
    }
}

impl Source for TimerSource {
    fn describe(&self) -> EventDescription {
        self.event.clone()
    }

    fn prepare(&self, command: &mut Command) {
        if self.is_preloaded {
            command.env(SETTINGS_VARIABLE, self.plan.settings.to_string());
        }
    }

    fn command_has_started(&mut self, pid: u32) {
        self.untimed.add_command(pid);
        if let Some(watcher) = &mut self.watcher {
            watcher.add_command(pid);
        }
    }

    fn attach(&mut self, processes: &[u32], shared: &mut SharedState) -> io::Result<()> {
        for &pid in processes {
            if let Some(watcher) = &mut self.watcher {
                watcher.add_attached(pid);
                attach::tasks(pid).for_each(|task| shared.tasks.add_thread(task));
            }
            self.untimed.attach(pid, shared);
        }
        Ok(())
    }

    fn request_wakeups(&self, _: &Tasks, wakeups: &mut Wakeups<'_>) {
        wakeups.no_later_than(Duration::from_nanos(self.plan.settings.interval * INTERVALS_IN_A_ROUND));
        self.untimed.request_wakeups(wakeups);
    }

    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, out: &mut Vec<u8>) {
        // By now `Tasks` has seen the `exec` that came before each of these, and would have forgotten the interpreter.
        for pid in mem::take(&mut self.new_interpreters) {
            let interpreter = ProcessInterpreter::find(pid, &mut shared.warnings);
            if interpreter.is_some() {
                shared.tasks.set_interpreted(pid, interpreter);
            }
        }
        for message in mem::take(&mut round.timer_messages) {
            if let Some(tick) = Tick::parse(&message.bytes) {
                if self.watcher.as_mut().is_none_or(|watcher| watcher.admit_tick(&tick)) {
                    self.ticks.write(&tick, &message.stack, round, out);
                }
            } else if let Some(notice) = Notice::parse(&message.bytes) {
                self.hear(&notice);
            }
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.end_round(round);
        }
        if !round.is_last {
            self.untimed.look(round.now, shared);
        }
    }

    fn observe(&mut self, event: &TaskEvent<'_>, _: &mut SharedState) {
        self.untimed.observe(event);
    }

    fn have_all_threads_ended(&self) -> bool {
        self.watcher.as_ref().is_some_and(Watcher::is_empty)
    }

    fn stop(&mut self) -> io::Result<()> {
        self.untimed.stop();
        Ok(())
    }
}

impl TimerSource {
    fn hear(&mut self, notice: &Notice<'_>) {
        let Some(watcher) = &mut self.watcher else { return };
        if !watcher.hear(notice) {
            return;
        }
        match notice.news {
            // The search warns of an interpreter that cannot be read.
            News::InterpreterFound { is_readable } if self.reads_from_outside || !is_readable => {
                self.new_interpreters.insert(notice.pid);
            }
            News::Retired => self.untimed.add(notice.pid),
            _ => {}
        }
    }
}
