//! Finds CRuby in the process, and has the [`sampler`] read its frames at each sample.

use jitperf_chain::ChainWalker;

use super::RuntimeHooks;
use crate::sampler::{self, Rank};
use crate::sys::LoadedLibrary;

pub(super) struct Ruby;

impl RuntimeHooks for Ruby {
    fn start_interpreter_in(library: &LoadedLibrary) -> Option<()> {
        let ruby =
            jitperf_ruby::Ruby::identify(&sampler::own_space(), library.if_program_or_named(b"libruby")?)?;
        sampler::start::<ChainWalker<_>>(ruby.ok(), Rank::Main)
    }
}
