//! Safe wrappers for all that the agent needs `unsafe` for.
#![allow(unsafe_code)]

#[cfg(not(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")
)))]
compile_error!("jitperf-agent supports Linux on x86-64, aarch64 and i686");

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86/mod.rs")]
mod cpu;
mod file;
mod memory;
mod process;
mod visit;
mod window;

pub(crate) use cpu::cpu_counter;
pub(crate) use file::*;
pub use memory::read_memory;
pub(crate) use memory::{read_into, reserve};
pub(crate) use process::*;
pub(crate) use visit::Visit;
pub(crate) use window::{Pages, Window};

use crate::Cpu;

pub(crate) const CPU: Cpu = Cpu::HOST.expect("the CPU is checked above");
