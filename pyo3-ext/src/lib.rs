//! The native half of the `jitperf` Python package, which is in `python/jitperf`.

mod cpu;
mod error;
mod llvm;
mod log;
mod settings;
mod trampolines;

/// The native half of jitperf. Import from `jitperf` itself.
#[pyo3::pymodule(name = "_native", gil_used = false)]
mod native {
    #[pymodule_export]
    use crate::llvm::log_object;
    #[pymodule_export]
    use crate::log::{CodeId, EhFrame, Inline, Prologue, freed, log, moved, wants_replay};
    #[pymodule_export]
    use crate::settings::configure;
    #[pymodule_export]
    use crate::trampolines::{clear_hook, has_foreign_hook, resume, set_hook, wants_hook};

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "the name is Python's")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
