//! Removes the files that our switches made a process write, once it has ended.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jitdump_format::{Dump, Logging};
use jitperf_engine::mapped_file::{path_of, perf_map_path, pid_in_name};
use jitperf_engine::{Process, Sink};
use jitperf_perf_data::{Event, Mmap, Record};
use jitperf_target::{Root, Target, contents};

use super::crashes::{Crashes, EndedDumps};

/// A recording's private directory.
#[derive(Clone)]
pub(super) struct PrivateDirectory {
    pub(super) path: PathBuf,
    pub(super) created: SystemTime,
}

#[derive(Default)]
pub(crate) struct Leftovers {
    /// Without a directory, no switches were set, and only the dumps of agents that we have woken are ours.
    directory: Option<PrivateDirectory>,
    /// By pid, the paths of the dumps as the process sees them.
    dumps: BTreeMap<u32, Vec<PathBuf>>,
    /// By pid, the processes that are not known to have ended.
    pub(super) survivors: BTreeMap<u32, Target>,
    crashes: Crashes,
}

impl Leftovers {
    pub(super) fn new(directory: PrivateDirectory) -> Self {
        Self { directory: Some(directory), ..Self::default() }
    }

    pub(crate) fn note_mapping(&mut self, mmap: &Mmap<'_>) {
        let path = path_of(mmap.path);
        if pid_in_name(path, "jit-", ".dump").is_some() {
            let dumps = self.dumps.entry(mmap.pid).or_default();
            if dumps.last().is_none_or(|last| last != path) {
                dumps.push(path.to_owned());
            }
        }
    }

    /// Ends the recording. Returns a message for each dump that stays because its process has crashed.
    pub(crate) fn keep_dumps_of_crashes(&mut self, has_command_crashed: bool) -> Vec<String> {
        if let Some(dumps) = self.crashes.settle(has_command_crashed) {
            self.remove(dumps);
        }
        self.crashes.messages()
    }

    /// Removes the files of one process. The engine keeps them open for as long as a forked child needs them.
    pub(crate) fn remove_those_of(&mut self, target: &Target) {
        let dumps = self.take_dumps_of(target);
        self.remove(dumps);
    }

    fn take_dumps_of(&mut self, target: &Target) -> EndedDumps {
        EndedDumps {
            target: target.clone(),
            paths: self.dumps.remove(&target.pid).unwrap_or_default(),
            inherited: Vec::new(),
        }
    }

    fn remove(&self, dumps: EndedDumps) {
        let target = &dumps.target;
        let mut dumps = dumps.paths;
        dumps.retain(|dump| !self.crashes.is_inherited_by_a_crash(dump));
        if let Some(directory) = &self.directory {
            directory.remove_files_of(target, &dumps);
            return;
        }
        for dump in dumps.iter().map(|dump| target.own_path(dump)) {
            if is_from_a_woken_agent(target, &dump) {
                remove_with_folder(&dump, |path| target.remove(path));
            }
        }
    }
}

impl PrivateDirectory {
    fn remove_files_of(&self, target: &Target, dumps: &[PathBuf]) {
        let map = perf_map_path(target.own_pid);
        let modified = target.open_by_name(&map).and_then(|file| file.metadata()?.modified());
        if modified.is_ok_and(|time| time >= self.created) {
            let _ = target.remove(&map);
        }
        // Other users may have put links into the directory, so paths are resolved inside it.
        let Ok(root) = Root::at(&self.path) else { return };
        let _unless_there_is_none = root.remove(format!("perf-{}.map", target.own_pid).as_ref());
        for dump in dumps.iter().filter_map(|dump| dump.strip_prefix(&self.path).ok()) {
            remove_with_folder(dump, |path| root.remove(path));
        }
    }
}

/// An agent's dump has a folder of its own. A folder that holds anything else stays.
fn remove_with_folder(dump: &Path, remove: impl Fn(&Path) -> std::io::Result<()>) {
    if remove(dump).is_ok()
        && let Some(folder) = dump.parent()
    {
        let _ = remove(folder);
    }
}

/// Whether a dump exists only because a profiler has woken its agent.
fn is_from_a_woken_agent(target: &Target, dump: &Path) -> bool {
    let start = target.open(dump).and_then(|file| contents::copy_range(&file, 0..256)).unwrap_or_default();
    let first = Dump::parse(&start).ok().and_then(|dump| dump.records().next()?.ok());
    first.is_some_and(|entry| matches!(entry.record, jitdump_format::Record::Logging(Logging::Woken)))
}

impl Sink for Leftovers {
    fn record(&mut self, _: &Record, event: &Event<'_>) {
        if let Event::Mmap(mmap) = event {
            self.note_mapping(mmap);
        }
    }

    fn process_ended(&mut self, process: &Process) {
        let target = process.target.clone().unwrap_or_else(|| Target::of_or_like_us(process.pid));
        if process.has_exited() {
            self.survivors.remove(&process.pid);
            let dumps = EndedDumps { inherited: process.inherited_dumps(), ..self.take_dumps_of(&target) };
            if let Some(unneeded) = self.crashes.sort_out(dumps, process.exit_status) {
                self.remove(unneeded);
            }
            return;
        }
        // An agent that another profiler keeps awake makes a new dump.
        if self.directory.is_none() {
            self.remove_those_of(&target);
        }
        self.survivors.insert(process.pid, target);
    }
}
