//! CRuby, whose YJIT writes a perf map.

use jitperf_engine::{FrameReader, RuntimeId, StackRoots};

use crate::interface::names::RolePrefixes;
use crate::{BinaryContents, Runtime, SymbolRole};

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &["vm_exec_core"],
    collectors: &["gc_start", "gc_continue"],
    compilers: &["rb_yjit_compile"],
};

pub(crate) struct Ruby;

impl Runtime for Ruby {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("ruby")
    }

    fn name(&self) -> &'static str {
        "Ruby"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("ruby_init")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["ruby", "libruby"]
    }

    fn frame_reader(&self) -> Option<Box<dyn FrameReader>> {
        // The stack of each fiber starts here.
        Some(Box::new(StackRoots(&["coroutine_trampoline"])))
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("only compiled methods have frames: start it with --yjit-perf")
    }
}
