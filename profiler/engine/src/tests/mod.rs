//! Tests in which no process runs and no time passes. `world` drives an engine, and `fakes` has its files and its sink.

mod clocks;
mod detection;
mod fakes;
mod lifecycle;
mod names;
mod thread_names;
mod waiting;
pub(crate) mod world;
