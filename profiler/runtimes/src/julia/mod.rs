//! Julia, whose LLVM gives its objects to the preload library through GDB's interface.

use jitperf_engine::RuntimeId;

use crate::{BinaryContents, Condition, Runtime, Switch, Variable};

const SWITCHES: &[Switch] = &[Switch {
    when: &[Condition::Preloaded],
    variable: Variable::Default("ENABLE_GDBLISTENER"),
    value: "1",
}];

pub(crate) struct Julia;

impl Runtime for Julia {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("julia")
    }

    fn name(&self) -> &'static str {
        "Julia"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        // From 1.8 on, the runtime's own symbols start with `ijl_`.
        binary.defines("ijl_apply_generic") || binary.defines("jl_apply_generic")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["libjulia", "libjulia-codegen", "libjulia-internal"]
    }

    fn switches(&self) -> &'static [Switch] {
        SWITCHES
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("start it with ENABLE_JITPROFILING=1")
    }
}
