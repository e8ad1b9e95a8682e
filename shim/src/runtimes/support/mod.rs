//! Tools for switching a runtime on. Nothing here is about one runtime alone.

pub(super) mod start;
mod strings;

pub(super) use strings::ProgramStrings;
