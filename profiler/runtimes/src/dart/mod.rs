//! The Dart VM.

mod names;

use jitperf_engine::RuntimeId;

use crate::interface::names::RolePrefixes;
use crate::{BinaryContents, Runtime, SourceName, SourcePath, SymbolRole};

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &[],
    collectors: &["dart::Heap::Collect", "dart::GCMarker"],
    compilers: &["dart::Compiler::"],
    loggers: &["dart::CodeObservers::NotifyAll", "dart::Disassembler::"],
};

pub(crate) enum Dart {
    Jit,
    /// The runtime of `dart compile exe`, which no flag makes name its code.
    Precompiled,
}

impl Runtime for Dart {
    fn id(&self) -> RuntimeId {
        match self {
            Self::Jit => RuntimeId::new("dart"),
            Self::Precompiled => RuntimeId::new("dartaot"),
        }
    }

    fn name(&self) -> &'static str {
        "Dart"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        match self {
            Self::Jit => binary.defines("Dart_Initialize") && !binary.defines("Dart_LoadELF"),
            Self::Precompiled => binary.defines("Dart_LoadELF"),
        }
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["dart", "dartvm"]
    }

    fn folded_file_stems(&self) -> &'static [&'static str] {
        self.file_stems()
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        names::read(logged)
    }

    fn read_path<'a>(&self, path: &'a str) -> Option<SourcePath<'a>> {
        SourcePath::in_packages(path, &["/.pub-cache/"]).or_else(|| SourcePath::built_in(path, &["dart:"]))
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        matches!(self, Self::Jit).then_some("start it with --generate-perf-events-symbols")
    }
}
