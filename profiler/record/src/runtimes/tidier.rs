//! Removes the files that our switches made a process write, once it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use jitperf_engine::mapped_file::{path_of, perf_map_path, pid_in_name};
use jitperf_engine::{Process, Sink};
use jitperf_perf_data::{Event, Record};

use crate::dormant::is_of_a_waking;

#[derive(Default)]
pub(crate) struct Tidier {
    /// The recording's private directory, and when it was made. Without one, only a waking's dumps are ours.
    ours: Option<(PathBuf, SystemTime)>,
    dumps: BTreeMap<u32, Vec<PathBuf>>,
    /// The processes that are not known to have ended.
    pub(crate) survivors: BTreeSet<u32>,
}

impl Tidier {
    pub(super) fn new(directory: PathBuf, created: SystemTime) -> Self {
        Self { ours: Some((directory, created)), ..Self::default() }
    }

    pub(super) fn tidy(&mut self, pid: u32) {
        let user = rustix::process::geteuid().as_raw();
        let is_new = |time| self.ours.as_ref().is_some_and(|&(_, created)| time >= created);
        let is_ours =
            |file: fs::Metadata| (file.uid() == user || user == 0) && file.modified().is_ok_and(is_new);
        if fs::symlink_metadata(perf_map_path(pid)).is_ok_and(is_ours) {
            let _ = fs::remove_file(perf_map_path(pid));
        }
        if let Some((directory, _)) = &self.ours {
            let _unless_there_is_none = fs::remove_file(directory.join(format!("perf-{pid}.map")));
        }
        // The engine has them open, for as long as a forked child needs them.
        let is_ours = |dump: &PathBuf| match &self.ours {
            Some((directory, _)) => dump.ancestors().take(3).any(|parent| parent == directory),
            None => is_of_a_waking(dump),
        };
        for dump in self.dumps.remove(&pid).into_iter().flatten().filter(is_ours) {
            let folder = jitperf_code::roots::directory_of(&dump);
            // An agent's dump has a folder of its own, and a runtime's has not.
            if fs::remove_file(&dump).is_ok() && self.ours.as_ref().is_none_or(|(ours, _)| ours != folder) {
                let _ = fs::remove_dir(folder);
            }
        }
    }
}

impl Sink for Tidier {
    fn record(&mut self, _: &Record, event: &Event<'_>) {
        if let Event::Mmap(mmap) = event
            && let path = path_of(mmap.path)
            && pid_in_name(path, "jit-", ".dump").is_some()
        {
            self.dumps.entry(mmap.pid).or_default().push(path.to_owned());
        }
    }

    fn process_ended(&mut self, process: &Process) {
        if process.has_exited() {
            self.survivors.remove(&process.pid);
            self.tidy(process.pid);
        } else {
            self.survivors.insert(process.pid);
            // An agent that another profiler keeps awake makes a new dump.
            if self.ours.is_none() {
                self.tidy(process.pid);
            }
        }
    }
}
