//! Waits until the process's other threads have left our code.
//!
//! A seccomp filter can be set for all threads at once, and would kill one that is halfway through a sample. A count of
//! such threads would miss the call that ends a signal's handler. But our code runs with all signals blocked up to that
//! very call, and the kernel shows each thread's mask.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use jitperf_guest::{self as guest, SignalSet};

/// A thread may also have blocked all signals for the program's own reasons, and for good.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// Call this once no thread can enter our code anew.
pub(super) fn wait_until_out_of_our_code() -> Option<()> {
    let own_id = guest::thread_id().to_string();
    let start = Instant::now();
    for entry in fs::read_dir("/proc/self/task").ok()?.flatten() {
        if entry.file_name() == own_id.as_str() {
            continue;
        }
        while may_be_in_our_code(&entry.path()) && start.elapsed() < LONGEST_WAIT {
            thread::sleep(POLL_INTERVAL);
        }
    }
    Some(())
}

/// `folder` is the thread's in `/proc`.
fn may_be_in_our_code(folder: &Path) -> bool {
    let status = fs::read(folder.join("status")).unwrap_or_default();
    let field = |name: &[u8]| {
        let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name))?;
        str::from_utf8(value).ok()
    };
    let is_asleep = field(b"State:\t").is_none_or(|state| !state.starts_with(['R', 'D']));
    let blocked = field(b"SigBlk:\t").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    !is_asleep && blocked.is_some_and(|blocked| SignalSet(blocked).includes(SignalSet::ASYNCHRONOUS))
}
