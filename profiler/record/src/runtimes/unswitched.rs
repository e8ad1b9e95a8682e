//! Notices processes that ran and named none of their code, and says why, or which switch their runtime lacks.

use std::collections::BTreeMap;
use std::path::Path;

use jitperf_engine::{Backing, LocatedCode, Process, ProcessId, Sink, Unwound};
use jitperf_profile::Finding;

use super::shim;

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
        seen.samples += 1;
        self.samples += 1;
        if seen.has_names {
            return;
        }
        for frame in &stack.frames {
            match &frame.code {
                LocatedCode::Jit { placement, .. } if placement.function.is_named() => seen.has_names = true,
                LocatedCode::Jit { .. } => seen.has_nameless_code = true,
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
        let mut runtimes = process.runtimes().iter().filter_map(|id| jitperf_runtimes::with_id(id.as_str()));
        let advice = runtimes.find_map(|runtime| Some((runtime.name(), runtime.advice_without_names()?)));
        let has_library = files().any(|file| file.path.ends_with(shim::NAME));
        let (why, remedy) = match advice {
            None if !seen.has_nameless_code => return,
            _ if has_library && process.is_sandboxed => {
                (IN_SANDBOX, "switch its sandbox off, or have it call jitperf_open first")
            }
            Some((_, remedy)) if has_library => ("", remedy),
            Some((_, remedy)) => (WITHOUT_LIBRARY, remedy),
            None if has_library => return,
            None => {
                (WITHOUT_LIBRARY, "have it write a perf map or a jitdump, or link jitperf's agent into it")
            }
        };
        let name = advice.map_or_else(|| process.leader.name(), |(name, _)| name.to_owned());
        *self.ended.entry((name, why, remedy)).or_default() += seen.samples;
    }
}
