//! Bun, whose JavaScriptCore writes a jitdump.

mod names;

use jitperf_engine::RuntimeId;

use crate::interface::names::RolePrefixes;
use crate::{BinaryContents, Runtime, SourceName, SymbolRole};

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &[],
    collectors: &["JSC::Heap::collect"],
    compilers: &["JSC::JITPlan::compile"],
    loggers: &[],
};

pub(crate) struct Bun;

impl Runtime for Bun {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("bun")
    }

    fn name(&self) -> &'static str {
        "Bun"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        crate::v8::imitates_node(binary) && binary.has_text("BUN_JSC_")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["bun"]
    }

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        names::read(logged)
    }

    fn tags_its_names(&self) -> bool {
        true
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("use Bun 1.2.23 or later, and start that with BUN_JSC_useJITDump=1")
    }
}
