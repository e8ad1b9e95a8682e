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
//!
//! On any system but Linux, and on any CPU but x86-64, aarch64 and i686, the crate compiles and does nothing.

#![cfg_attr(
    not(all(
        target_os = "linux",
        target_endian = "little",
        any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
    )),
    allow(dead_code)
)]

mod agent;
mod error;
mod function;
#[cfg_attr(
    all(
        target_os = "linux",
        target_endian = "little",
        any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
    ),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_endian = "little",
        any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
    )),
    path = "inert.rs"
)]
mod platform;
mod resolved;
mod settings;
mod source;
mod trampoline;

pub use agent::Agent;
pub use error::Error;
pub use function::{Function, FunctionId};
pub use jitperf_cfi::eh_frame::Table;
pub use jitperf_cfi::{Cpu, Error as UnwindError, Register, Step, Unwind, aarch64, i686, x86_64};
pub use jitperf_declaration::{Declaration, Route, Test};
pub use platform::read_memory;
pub use resolved::ResolvedFrame;
pub use settings::{Backend, Settings};
pub use source::{Inline, Line, LineTable};
pub use trampoline::Trampoline;

/// The offset and the bytes by which the preload library knows the agent's own files in GDB's JIT interface. They fill
/// the padding of the ELF identification. No part of the stable interface.
#[doc(hidden)]
pub const DEBUGGER_FILE_MARK: (usize, [u8; 7]) = (9, *b"jitperf");

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
