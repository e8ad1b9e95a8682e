//! Stages after the unwinder, each of which turns an interpreter's frames into the frames that it is running.

pub(crate) mod hotspot;
mod routine;

pub(crate) use routine::Routine;
