//! Reads perf recordings, unwinds them through JIT code, and writes them back.

mod model;

pub use model::{Frame, FrameKind, Profile, Sample, Thread};
