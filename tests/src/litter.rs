use std::collections::HashSet;
use std::fs;

use crate::ShownSample;

/// Removes what the sampled processes wrote to `/tmp`, where some runtimes insist on putting their dumps and
/// perf maps. Dart adds a file for each function.
pub fn remove_litter(samples: &[ShownSample]) {
    let pids: HashSet<_> = samples.iter().map(|sample| sample.pid.to_string()).collect();
    for entry in fs::read_dir("/tmp").expect("/tmp").flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        let rest = name.strip_prefix("jit-").or_else(|| name.strip_prefix("perf-"));
        if rest.and_then(|rest| rest.split(['-', '.']).next()).is_some_and(|pid| pids.contains(pid)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
