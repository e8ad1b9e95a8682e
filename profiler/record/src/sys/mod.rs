//! The system calls that have no safe binding. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

mod children;
mod cpu_clock;
mod event;
mod inheritance;
mod limit;
mod mailbox;
pub(crate) mod ptrace;
mod ring;
mod signal_probe;
mod signals;

pub(crate) use children::ended_child;
pub(crate) use cpu_clock::{cpu_time_of, cpu_time_of_this_thread, tick_length, try_timer};
pub(crate) use event::{Attributes, OWN_THREAD, PerfEvent};
pub(crate) use inheritance::pass_on_pid_variables;
pub use inheritance::release_inherited_streams;
pub(crate) use limit::RaisedLimit;
pub(crate) use mailbox::Mailbox;
pub(crate) use ring::Ring;
pub(crate) use signal_probe::SignalProbe;
pub(crate) use signals::{CaughtSignal, Signals, is_ignored};
pub use signals::{unblock_signals, with_signals_blocked};
