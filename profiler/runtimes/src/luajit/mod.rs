//! LuaJIT, which names its traces only in a special build.

use jitperf_engine::RuntimeId;

use crate::interface::names::RolePrefixes;
use crate::{BinaryContents, Runtime, SymbolRole};

const ROLES: RolePrefixes = RolePrefixes {
    dispatch_loops: &[],
    collectors: &["lj_gc_step"],
    compilers: &["lj_trace_ins"],
    loggers: &[],
};

pub(crate) struct LuaJit;

impl Runtime for LuaJit {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("luajit")
    }

    fn name(&self) -> &'static str {
        "LuaJIT"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("luaJIT_setmode")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["luajit", "libluajit"]
    }

    fn role(&self, symbol: &str) -> Option<SymbolRole> {
        ROLES.role_of(symbol)
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("build it with XCFLAGS=-DLUAJIT_USE_PERFTOOLS, which names its traces")
    }
}
