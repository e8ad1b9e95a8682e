//! Finds CPython in the process, and has the [`sampler`] read its frames at each sample.

mod exports;

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jitperf_cpython::{Cpython, CpythonWalker};
use jitperf_guest as guest;
use jitperf_sampler::AddressSpace;

use super::RuntimeHooks;
use crate::guard::as_guest;
use crate::sampler::{self, Mailbox, ProcessSampler};
use crate::sys::LoadedLibrary;

static SAMPLER: ProcessSampler<CpythonWalker> = ProcessSampler::new();

pub(super) struct CpythonRuntime;

impl RuntimeHooks for CpythonRuntime {
    /// A program that embeds CPython may start threads before it starts the interpreter, and those are sampled too.
    #[inline]
    fn at_load() {
        if exports::is_linked() {
            as_guest(sampler::prepare_threads);
        }
    }
}

/// Starts the sampler if the address `caller` lies in CPython, and a recorder listens.
fn start_if_python(caller: usize) {
    /// Spares a program that is not CPython a search at each call from the same place.
    static LAST_CALLER: AtomicUsize = AtomicUsize::new(0);
    if !SAMPLER.has_started() && LAST_CALLER.swap(caller, Relaxed) != caller {
        as_guest(|| start(caller));
        sampler::unblock_signal();
    }
}

fn start(caller: usize) -> Option<()> {
    let mailbox_address = sampler::mailbox_address()?;
    // A search for symbols takes the loader's lock, for which another library's thread must not wait.
    let library =
        LoadedLibrary::at(caller).filter(|library| library.is_program() || library.is_named(b"libpython"))?;
    let symbol_address = |name: &CStr| Some(library.symbol(name)?.addr().get() as u64);
    let identified = Cpython::identify(&AddressSpace::OfThread(guest::thread_id()), symbol_address)?;
    let mailbox = Mailbox::open(&mailbox_address)?;
    match identified {
        Ok(python) => SAMPLER.start(python, &mailbox),
        Err(_unknown_build) => SAMPLER.refuse(&mailbox),
    }
}
