//! Native frames for interpreted functions. All have the same code, and differ only in the name that is logged.

mod arena;
mod pool;

pub(crate) use pool::Pool;
