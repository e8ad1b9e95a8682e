//! .NET's CoreCLR, which writes a perf map.

use jitperf_engine::RuntimeId;

use crate::{BinaryContents, Condition, Runtime, Switch, Variable};

const UNLESS_CHOSEN: &[Condition] =
    &[Condition::Preloaded, Condition::Without(&["DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled"])];

/// .NET runs inside programs of any name. No other program reads these variables, and none fails by them.
const SWITCHES: &[Switch] = &[
    Switch { when: UNLESS_CHOSEN, variable: Variable::Replace("DOTNET_PerfMapEnabled"), value: "3" },
    Switch {
        when: UNLESS_CHOSEN,
        variable: Variable::Replace("DOTNET_PerfMapJitDumpPath"),
        value: "{helpers}",
    },
];

pub(crate) struct DotNet;

impl Runtime for DotNet {
    fn id(&self) -> RuntimeId {
        RuntimeId::new("dotnet")
    }

    fn name(&self) -> &'static str {
        ".NET"
    }

    fn detect(&self, binary: &BinaryContents<'_>) -> bool {
        binary.defines("coreclr_initialize")
    }

    fn file_stems(&self) -> &'static [&'static str] {
        &["libcoreclr"]
    }

    fn switches(&self) -> &'static [Switch] {
        SWITCHES
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("start it with DOTNET_PerfMapEnabled=3")
    }
}
