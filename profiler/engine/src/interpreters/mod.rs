//! Stages after the unwinder, each of which turns an interpreter's frames into the frames that it is running.

pub(crate) mod hotspot;
pub(crate) mod python;
mod routine;

pub(crate) use routine::Routine;
