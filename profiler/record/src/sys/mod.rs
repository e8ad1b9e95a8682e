//! The system calls that have no safe binding. All of the crate's `unsafe` is here.
#![allow(unsafe_code)]

mod event;
mod ring;
mod signals;

pub(crate) use event::{Attributes, PerfEvent};
pub(crate) use ring::{Record, Ring};
pub(crate) use signals::Signals;
