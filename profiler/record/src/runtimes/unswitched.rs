//! Notices processes that ran and named none of their code, and says why, or which switch their runtime lacks.

use std::collections::BTreeMap;
use std::path::Path;

use jitperf_engine::{Backing, Code, Process, ProcessId, Sink, Unwound};
use jitperf_profile::Finding;

use super::shim;

struct Runtime {
    name: &'static str,
    /// The names of its executable or library, up to a version or an ending.
    files: &'static [&'static str],
    remedy: &'static str,
}

const RUNTIMES: &[Runtime] = &[
    Runtime {
        name: "Bun",
        files: &["bun"],
        remedy: "use Bun 1.2.23 or later, and start that with BUN_JSC_useJITDump=1",
    },
    Runtime {
        name: "Dart",
        files: &["dart", "dartvm"],
        remedy: "start it with --generate-perf-events-symbols",
    },
    Runtime {
        name: "Deno",
        files: &["deno"],
        remedy: "start it with --v8-flags=--perf-basic-prof,--interpreted-frames-native-stack",
    },
    Runtime { name: ".NET", files: &["libcoreclr"], remedy: "start it with DOTNET_PerfMapEnabled=3" },
    Runtime { name: "Erlang", files: &["beam"], remedy: "start it with ERL_FLAGS='+JPperf map'" },
    Runtime { name: "Julia", files: &["libjulia-codegen"], remedy: "start it with ENABLE_JITPROFILING=1" },
    Runtime {
        name: "LuaJIT",
        files: &["luajit", "libluajit"],
        remedy: "build it with XCFLAGS=-DLUAJIT_USE_PERFTOOLS, which names its traces",
    },
    Runtime {
        name: "Node",
        files: &["node", "nodejs", "libnode"],
        remedy: "start it with --perf-basic-prof --interpreted-frames-native-stack",
    },
    Runtime {
        name: "PHP",
        files: &["php", "php-fpm", "php-cgi", "libphp"],
        remedy: "only compiled functions have frames: start it with -d opcache.enable_cli=1 -d opcache.jit=tracing -d opcache.jit_buffer_size=64M -d opcache.jit_debug=16",
    },
    Runtime {
        name: "Ruby",
        files: &["ruby", "libruby"],
        remedy: "only compiled methods have frames: start it with --yjit-perf",
    },
];

const IN_SANDBOX: &str = ": it is in a sandbox, where logging may not be safe";
const WITHOUT_LIBRARY: &str = ": it lacked the preload library";

/// With fewer samples, a runtime may have been busy with nothing but its start.
const ENOUGH: u64 = 100;

#[derive(Default)]
pub(crate) struct Unswitched {
    running: BTreeMap<ProcessId, Seen>,
    /// The samples of those that have ended, by what has run, why it has no names, and the remedy.
    ended: BTreeMap<(String, &'static str, &'static str), u64>,
    samples: u64,
}

#[derive(Default)]
struct Seen {
    samples: u64,
    has_names: bool,
    has_nameless_code: bool,
}

impl Unswitched {
    pub(crate) fn findings(&self, recording: &Path) -> impl Iterator<Item = Finding> {
        self.ended.iter().map(move |((name, why, remedy), &samples)| {
            let cause =
                format!("{name} ran for {samples} samples, and none of them names one of its functions{why}");
            let mut finding = Finding::fault(recording, cause, *remedy);
            finding.is_fault = samples * 100 >= self.samples;
            finding
        })
    }
}

impl Sink for Unswitched {
    fn sample(&mut self, Unwound { process, stack, .. }: &Unwound<'_>) {
        let seen = self.running.entry(process.id).or_default();
        (self.samples, seen.samples) = (self.samples + 1, seen.samples + 1);
        if seen.has_names {
            return;
        }
        for frame in &stack.frames {
            match &frame.code {
                Code::Jit { placement, .. } if placement.function.is_named() => seen.has_names = true,
                Code::Jit { .. } => seen.has_nameless_code = true,
                _ => seen.has_nameless_code |= frame.is_unlogged(),
            }
        }
    }

    fn process_ended(&mut self, process: &Process) {
        let seen = self.running.remove(&process.id).unwrap_or_default();
        if seen.has_names || seen.samples < ENOUGH {
            return;
        }
        let files = || process.mappings.overlapping(0..u64::MAX).map(|(_, mapping)| &mapping.file);
        // It has the switch, and no compiled function was busy.
        if !seen.has_nameless_code && files().any(|file| matches!(file.backing, Backing::Marker(_))) {
            return;
        }
        let runtime = files().find_map(|file| runtime_of(&file.path));
        let has_library = files().any(|file| file.path.ends_with(shim::NAME));
        let (why, remedy) = match runtime {
            None if !seen.has_nameless_code => return,
            _ if has_library && process.is_sandboxed => {
                (IN_SANDBOX, "switch its sandbox off, or have it call jitperf_open first")
            }
            Some(runtime) => (if has_library { "" } else { WITHOUT_LIBRARY }, runtime.remedy),
            None if !has_library => {
                (WITHOUT_LIBRARY, "have it write a perf map or a jitdump, or link jitperf's agent into it")
            }
            None => return,
        };
        let name = runtime.map_or_else(|| process.leader.name(), |runtime| runtime.name.to_owned());
        *self.ended.entry((name, why, remedy)).or_default() += seen.samples;
    }
}

fn runtime_of(file: &Path) -> Option<&'static Runtime> {
    let name = file.file_name()?.to_str()?;
    let stem =
        name.split(|letter: char| letter == '.' || letter.is_ascii_digit()).next()?.trim_end_matches('-');
    RUNTIMES.iter().find(|runtime| runtime.files.contains(&stem))
}
