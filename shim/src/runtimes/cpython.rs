//! Finds CPython in the process, and has the [`sampler`] read its frames at each sample.

use std::ffi::CStr;

use jitperf_chain::LoadedBinary;
use jitperf_cpython::{Cpython, CpythonWalker, UnknownCpython};
use jitperf_guest::Shared;

use super::RuntimeHooks;
use crate::guard::as_guest;
use crate::sampler::{self, Rank};
use crate::sys::{LoadedLibrary, is_linked};

pub(super) struct CpythonRuntime;

impl RuntimeHooks for CpythonRuntime {
    /// A program that embeds CPython may start threads before it starts the interpreter, and those are sampled too.
    #[inline]
    fn at_load() {
        if is_linked!(PyCode_Type) {
            as_guest(sampler::prepare_threads);
        }
    }

    fn start_interpreter_in(library: &LoadedLibrary) -> Option<()> {
        let python = identify_by_loader(library).or_else(|| identify_by_file(library))?;
        sampler::start::<CpythonWalker>(python.ok(), Rank::Main)
    }
}

fn identify_by_loader(library: &LoadedLibrary) -> Option<Result<Cpython, UnknownCpython>> {
    let library = library.if_program_or_named(b"libpython")?;
    identify(|name| LoadedBinary::symbol(library, name))
}

/// Finds a CPython that is not exported, or is in a library of any name. Each file is read once.
fn identify_by_file(library: &LoadedLibrary) -> Option<Result<Cpython, UnknownCpython>> {
    static EXAMINED: Shared<Vec<usize>> = Shared::new();
    let is_new = EXAMINED.with(|examined| {
        let is_new = !examined.contains(&library.bias);
        if is_new {
            examined.push(library.bias);
        }
        is_new
    });
    // Node's tables have megabytes, and a script may start it thousands of times.
    if !is_new || super::node::is_linked() {
        return None;
    }
    identify(|name| Some(library.symbol_in_file(name)? as u64))
}

fn identify(own_symbol: impl Fn(&CStr) -> Option<u64>) -> Option<Result<Cpython, UnknownCpython>> {
    // A program that uses a variable of a library has a copy of it, and the library then uses that copy too.
    let copy_of = |name: &CStr| {
        let address = LoadedLibrary::program().symbol(name)?.addr().get();
        LoadedLibrary::at(address)?.is_program().then_some(address as u64)
    };
    Cpython::identify(&sampler::own_space(), |name| own_symbol(name).map(|own| copy_of(name).unwrap_or(own)))
}
