//! Notices processes that ran and named none of their code, and says why, or which switch their runtime lacks.

use std::collections::BTreeMap;
use std::path::Path;

use jitperf_engine::{Backing, LocatedCode, Process, ProcessId, Sink, Unwound};
use jitperf_profile::Finding;

use super::shim;

/// With fewer samples, a runtime may have been busy with nothing but its start.
const ENOUGH_SAMPLES: u64 = 100;

#[derive(Default)]
pub(crate) struct NamelessProcesses {
    running: BTreeMap<ProcessId, SampledCode>,
    /// The number of samples in the nameless processes that have ended.
    ended: BTreeMap<Diagnosis, u64>,
    /// Of all processes.
    samples: u64,
}

/// What the samples of one process have shown.
#[derive(Default)]
struct SampledCode {
    samples: u64,
    has_named_code: bool,
    has_nameless_code: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Diagnosis {
    /// The name of the runtime, or else of the process.
    subject: String,
    /// The end of the sentence that says what is wrong. It is empty if only the switch is lacking.
    reason: &'static str,
    remedy: &'static str,
}

impl NamelessProcesses {
    pub(crate) fn findings(&self, recording: &Path) -> impl Iterator<Item = Finding> {
        self.ended.iter().map(move |(Diagnosis { subject, reason, remedy }, &samples)| {
            let cause = format!(
                "{subject} ran for {samples} samples, and none of them names one of its functions{reason}"
            );
            let mut finding = Finding::fault(recording, cause, *remedy);
            finding.is_fault = samples * 100 >= self.samples;
            finding
        })
    }
}

impl Sink for NamelessProcesses {
    fn sample(&mut self, Unwound { process, stack, sample, .. }: &Unwound<'_>) {
        if sample.origin.is_unsampled {
            return;
        }
        self.samples += 1;
        let code = self.running.entry(process.id).or_default();
        code.samples += 1;
        if code.has_named_code {
            return;
        }
        for frame in &stack.frames {
            match &frame.code {
                LocatedCode::Jit { placement, .. } if placement.function.is_named() => {
                    code.has_named_code = true
                }
                LocatedCode::Interpreted { .. } => code.has_named_code = true,
                LocatedCode::Jit { .. } => code.has_nameless_code = true,
                _ => code.has_nameless_code |= frame.is_unlogged(),
            }
        }
    }

    fn process_ended(&mut self, process: &Process) {
        let code = self.running.remove(&process.id).unwrap_or_default();
        if !code.has_named_code
            && code.samples >= ENOUGH_SAMPLES
            && let Some(diagnosis) = diagnose(process, &code)
        {
            *self.ended.entry(diagnosis).or_default() += code.samples;
        }
    }
}

/// `None` if there is nothing to tell about a process without named code.
fn diagnose(process: &Process, code: &SampledCode) -> Option<Diagnosis> {
    let files = || process.mappings.overlapping(0..u64::MAX).map(|(_, mapping)| &mapping.file);
    let has_dump = files().any(|file| matches!(file.backing, Backing::Marker(_)));
    let has_library = files().any(|file| file.path.ends_with(shim::NAME));
    let mut runtimes = process.runtimes().iter().filter_map(|id| jitperf_runtimes::with_id(id.as_str()));
    let runtime = runtimes.find(|runtime| runtime.advice_without_names().is_some());

    // With a dump, the runtime has its switch, and no compiled function was busy. Without a runtime, this is an
    // ordinary native program.
    if !code.has_nameless_code && (has_dump || runtime.is_none()) {
        return None;
    }
    let subject = runtime.map_or_else(|| process.leader.name(), |runtime| runtime.name().to_owned());
    let advice = runtime.and_then(|runtime| runtime.advice_without_names());
    if !has_library {
        let remedy =
            advice.unwrap_or("have it write a perf map or a jitdump, or link jitperf's agent into it");
        Some(Diagnosis { subject, reason: ": it lacked the preload library", remedy })
    } else if process.is_sandboxed {
        Some(Diagnosis {
            subject,
            reason: ": it is in a sandbox, where logging may not be safe",
            remedy: "switch its sandbox off, or have it call jitperf_open first",
        })
    } else {
        Some(Diagnosis { subject, reason: "", remedy: advice? })
    }
}
