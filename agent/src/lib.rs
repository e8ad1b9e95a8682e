//! Logs a JIT's code for Linux profilers, from inside its process.
//!
//! ```no_run
//! use jitperf_agent::{Agent, Function, Unwind};
//!
//! # let code: &[u8] = &[];
//! let agent = Agent::global()?;
//! agent.log(Function::new("fib", code).lines("fib.lox", &[(0, 1), (12, 2)]).unwind(Unwind::FramePointer))?;
//! # Ok::<(), jitperf_agent::Error>(())
//! ```
//!
//! The first function makes `/tmp/jitted-XXXXXX/jit-PID.dump`, which `jitperf` and `perf inject --jit` read.
//! Once [`Agent::log`] has returned, the function is in that file, however the process ends.

mod agent;
mod buffer;
mod debug_record;
mod dump;
mod error;
mod function;
mod group;
mod session;
mod settings;
mod source;
mod stock_perf;
mod sys;
mod tables;

pub use agent::Agent;
pub use error::Error;
pub use function::{Function, FunctionId};
pub use jitperf_cfi::eh_frame::Table;
pub use jitperf_cfi::{Cpu, Error as UnwindError, Register, Step, Unwind, aarch64, i686, x86_64};
pub use settings::{Backend, Settings};
pub use source::{Inline, Line, LineTable};
pub use sys::read_memory;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
