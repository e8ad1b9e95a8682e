//! Finds CPython in the process, and has the [`sampler`] read its frames at each sample.

use jitperf_chain::LoadedBinary;
use jitperf_cpython::{Cpython, CpythonWalker};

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
        let library = library.if_program_or_named(b"libpython")?;
        let python = Cpython::identify(&sampler::own_space(), |name| LoadedBinary::symbol(library, name))?;
        sampler::start::<CpythonWalker>(python.ok(), Rank::Main)
    }
}
