//! Files that runtimes leave outside a test's directory.

use std::collections::HashSet;
use std::fs;

use crate::ShownSample;

/// Removes what the sampled processes wrote to `/tmp`, where some runtimes insist on putting their dumps and
/// perf maps. Dart adds a file for each function.
pub fn remove_litter(samples: &[ShownSample]) {
    let pids: HashSet<_> = samples.iter().map(|sample| sample.pid.to_string()).collect();
    for entry in fs::read_dir("/tmp").expect("/tmp").flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        if pid_in(&name).is_some_and(|pid| pids.contains(pid)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// The process id in a name such as `jit-PID.dump`, `jit-PID-7.so` or `perf-PID.map`.
fn pid_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("jit-").or_else(|| name.strip_prefix("perf-"))?;
    rest.split(['-', '.']).next()
}
