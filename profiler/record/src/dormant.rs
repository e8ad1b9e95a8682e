//! Keeps the dormant agents of running processes awake while they are recorded.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::Path;

use jitdump_format::{Dump, Logging, Record};
use jitperf_wake::{Wishes, Woken};

use crate::Messages;

/// The agents go back to sleep when this is dropped.
pub(crate) struct Wakings(BTreeMap<u32, Woken>);

impl Wakings {
    pub(crate) fn new(processes: &[u32], messages: &mut Messages) -> Self {
        let wake = |&pid: &u32| match jitperf_wake::wake(pid, Wishes::default()) {
            Ok(woken) => Some((pid, woken?)),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            Err(error) => {
                messages.warn(format_args!("cannot wake the agent of process {pid}: {error}"));
                None
            }
        };
        Self(processes.iter().filter_map(wake).collect())
    }

    pub(crate) fn processes(&self) -> Vec<u32> {
        self.0.keys().copied().collect()
    }
}

/// Whether a dump exists only because a profiler has woken its agent.
pub(crate) fn is_of_a_waking(dump: &Path) -> bool {
    let mut start = Vec::new();
    let _unless_gone = fs::File::open(dump).and_then(|file| file.take(256).read_to_end(&mut start));
    let first = Dump::parse(&start).ok().and_then(|dump| dump.records().next()?.ok());
    first.is_some_and(|entry| matches!(entry.record, Record::Logging(Logging::Woken)))
}
