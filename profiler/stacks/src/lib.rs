//! Named stacks with their weights, as a prefix tree.
//!
//! A [`Collector`] is the engine's sink that fills [`Stacks`]. Every report is a format over those.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![forbid(unsafe_code)]

mod builder;
mod collector;
mod folding;
mod model;
mod naming;
mod routines;
mod tree;
mod window;

pub use collector::{Collector, Keep, Wanted};
pub use jitperf_code::Detail;
pub use jitperf_perf_data::Unit;
pub use model::{
    Frame, FrameKind, FrameLabel, Routine, RoutineOffset, SampleCopies, SampleKey, SampledEvent,
    SampledThread, StackId, StackSample, Stacks, Stall, State,
};
pub use naming::frames_at;
pub use tree::{Edge, Node, ROOT, Tree, Visit};
pub use window::{TimeBound, Window};
