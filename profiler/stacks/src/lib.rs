//! Named stacks with their weights, as a prefix tree. No part of the stable interface.
//!
//! A [`Collector`] is the engine's sink that fills [`Stacks`]. Every report is a format over those.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod collector;
mod folding;
mod model;
mod naming;
mod routines;
mod window;

pub use collector::{Collector, Keep, Wanted};
pub use jitperf_code::Detail;
pub use model::{Event, Frame, FrameKind, Routine, Sample, StackId, Stacks, State, Thread};
pub use window::{Moment, Window};
