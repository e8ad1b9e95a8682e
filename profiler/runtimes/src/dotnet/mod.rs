//! .NET's CoreCLR. Its jitdump has the precompiled methods, which its perf map lacks.

mod names;

use jitperf_engine::RuntimeId;

use crate::{BinaryContents, Condition, Runtime, SourceName, Switch, Variable};

const UNLESS_CHOSEN: &[Condition] =
    &[Condition::Preloaded, Condition::Without(&["DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled"])];

/// .NET runs inside programs of any name. No other program reads these variables, and none fails by them.
const SWITCHES: &[Switch] = &[
    Switch { when: UNLESS_CHOSEN, variable: Variable::Replace("DOTNET_PerfMapEnabled"), value: "2" },
    // By default .NET 10 logs stubs in blocks that it cannot read yet, and its dump ends at the first such block.
    Switch { when: UNLESS_CHOSEN, variable: Variable::Default("DOTNET_PerfMapStubGranularity"), value: "2" },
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

    fn read_name(&self, logged: &str) -> Option<SourceName> {
        Some(names::read(logged))
    }

    fn advice_without_names(&self) -> Option<&'static str> {
        Some("start it with DOTNET_PerfMapEnabled=2 and DOTNET_PerfMapStubGranularity=2")
    }
}
