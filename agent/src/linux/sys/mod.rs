//! Safe wrappers for all that the agent needs `unsafe` for.
#![allow(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86/mod.rs")]
mod cpu;
mod descriptor;
mod file;
mod file_view;
mod frames_section;
mod memory;
mod process;
mod shared_page;
mod visit;
mod window;

pub(crate) use cpu::{cpu_counter, flush_instruction_cache, trampoline};
pub(crate) use descriptor::Descriptor;
pub(crate) use file::*;
pub(crate) use file_view::FileView;
pub(crate) use frames_section::{FRAMES_SECTION, pthread_self, tell_preload_library};
pub use memory::read_memory;
pub(crate) use memory::{read_into, reserve};
pub(crate) use process::*;
pub(crate) use shared_page::SharedPage;
pub(crate) use visit::Visit;
pub(crate) use window::{Pages, Window};

use crate::Cpu;

pub(crate) const CPU: Cpu = Cpu::HOST.expect("the crate root has checked the CPU");
