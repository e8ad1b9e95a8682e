//! The agent on Linux.
//!
//! A call goes from the `logger`, which knows whether logging is on, to the process's `session`, which holds the
//! lock and encodes a `group` of records. The `output` keeps a `dump` for them to be appended to.
//! Apart from all that, the `registry` serves the process's own unwinder and debuggers.

mod buffer;
mod debug_record;
mod declaration;
mod doorbell;
mod dump;
mod footprint;
mod group;
mod logger;
mod output;
mod procfs;
mod registry;
mod resolve;
mod session;
mod stock_perf;
mod sys;
mod tables;
mod trampolines;

pub(crate) use declaration::{declare, name_of_bytecode, set_root};
pub(crate) use jitperf_guest::{keeping_errno, variable};
pub(crate) use logger::{Logger, warn_of};
pub(crate) use sys::at_exit;
pub use sys::read_memory;
