//! oneDNN, a library that generates its numerical kernels.

use jitperf_engine::RuntimeId;

use crate::{BinaryContents, Condition, Runtime, Switch, Variable};

const SWITCHES: &[Switch] = &[Switch {
    when: &[Condition::Without(&["DNNL_JIT_PROFILE"])],
    variable: Variable::Default("ONEDNN_JIT_PROFILE"),
    value: "3",
}];

pub(crate) struct OneDnn;

impl Runtime for OneDnn {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("onednn")
    }

    fn name(&self) -> &'static str {
        "oneDNN"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("dnnl_version")
    }

    fn switches(&self) -> &'static [Switch] {
        SWITCHES
    }
}
