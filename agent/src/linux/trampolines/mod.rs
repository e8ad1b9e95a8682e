//! Native frames for interpreted functions. All have the same code, and differ only in the name that is logged.

mod arena;
mod pool;
mod region;

pub(crate) use pool::Pool;
