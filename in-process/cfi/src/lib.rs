//! Unwind rules for one function, for x86-64, aarch64 and i686.
//!
//! A JIT describes its frames as an [`Unwind`]. That becomes a [`Frame`] for each stretch of code, which
//! [`eh_frame::Writer`] stores as DWARF. Only [`Rules`] allocates, so the rest can run inside a JIT.
//!
//! ```
//! use jitperf_cfi::{Cfa, Cpu, Rules, Step::*, Unwind, x86_64::*};
//!
//! let code = [0x53, 0x90, 0x5b, 0xc3]; // push rbx; nop; pop rbx; ret
//! let rules = Rules::new(Cpu::X86_64, &Unwind::Steps(&[(1, Push(RBX)), (3, Pop(RBX))]), &code, 0x1000)?;
//! assert_eq!(rules.at(1).unwrap().cfa, Cfa::Offset(RSP, 16));
//! # Ok::<(), jitperf_cfi::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod aarch64;
mod cpu;
pub mod eh_frame;
mod error;
mod frame;
mod rules;
mod steps;
mod tracker;
mod unwind;
mod x86;

pub use cpu::{Cpu, Register};
pub use error::Error;
pub use frame::{Cfa, Frame, Saved};
pub use rules::Rules;
pub use steps::Step;
pub use unwind::Unwind;
pub use x86::{i686, x86_64};
