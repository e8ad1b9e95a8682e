//! Writes the records of forks, `exec`s, names, mappings and exits that perf would have written.
//!
//! The preload library tells of most of those at once. Scans of `/proc` find the rest.

mod mappings;

use std::collections::BTreeSet;
use std::mem;
use std::path::PathBuf;

use jitperf_engine::SECOND;
use jitperf_perf_data::{Record, Schema, Task};
use jitperf_sampler::MAILBOX_VARIABLE;
use jitperf_sampler::timer::{News, Notice, Tick};
use jitperf_target::procfs;
use rustc_hash::{FxHashMap, FxHashSet};

use self::mappings::KnownMappings;
use super::tracer::is_traced;
use crate::sources::pace::Pace;
use crate::sources::round::Round;
use crate::{attach, clock};

pub(super) struct Watcher {
    records: Records,
    processes: FxHashMap<u32, WatchedProcess>,
    /// The other pids that the last scan has seen.
    strangers: FxHashSet<u32>,
    /// The processes that the last scan has found ended. Their last messages were still in the mailbox then.
    ended: Vec<u32>,
    /// The value of [`MAILBOX_VARIABLE`], by which an orphan is known to be the command's.
    mailbox_address: String,
    /// Whether threads without samples matter too.
    lists_threads: bool,
    scans: Pace,
    slow_scans: Pace,
}

/// The records of this round.
struct Records {
    schema: Schema,
    bytes: Vec<u8>,
}

struct WatchedProcess {
    pid: u32,
    /// By tid, the name that the recording has for each thread, or else nothing.
    threads: FxHashMap<u32, Vec<u8>>,
    program: Option<PathBuf>,
    /// Whether `program` was read on a notice, by which time the process may have gone on to yet another.
    is_program_in_doubt: bool,
    /// When the recording says that it started that program.
    since: u64,
    mappings: KnownMappings,
}

impl Records {
    fn add(&mut self, make: impl FnOnce(&Schema) -> Record) {
        self.bytes.extend_from_slice(&make(&self.schema).bytes);
    }
}

impl Watcher {
    pub(super) fn new(schema: Schema, mailbox_address: String, lists_threads: bool) -> Self {
        Self {
            records: Records { schema, bytes: Vec::new() },
            processes: FxHashMap::default(),
            strangers: FxHashSet::from_iter(procfs::processes()),
            ended: Vec::new(),
            mailbox_address,
            lists_threads,
            scans: Pace::new(SECOND / 400),
            slow_scans: Pace::new(SECOND),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    /// The command may have sent messages already, so its program is said to start before any of them.
    pub(super) fn add_command(&mut self, pid: u32) {
        let mut process = WatchedProcess::new(pid, 0);
        process.start_program(&name_of(pid), 0, &mut self.records);
        self.processes.insert(pid, process);
    }

    /// The session describes its threads and its mappings.
    pub(super) fn add_attached(&mut self, pid: u32) {
        let mut process = WatchedProcess::new(pid, 0);
        process.threads.extend(attach::tasks(pid).map(|task| (task.tid, name_of(task.tid))));
        self.processes.insert(pid, process);
    }

    /// Call this for each tick, in order of time. Returns false if the tick is not from a process of ours.
    pub(super) fn admit_tick(&mut self, tick: &Tick<'_>) -> bool {
        let time = tick.moment.time - 1;
        if !self.admit(tick.pid, None, time) {
            return false;
        }
        let Some(process) = self.processes.get_mut(&tick.pid) else { return false };
        process.add_thread(tick.tid, time, &mut self.records);
        process.rename(tick.tid, until_zero(&tick.thread_name), time, &mut self.records);
        process.mappings.note_sample(time.max(process.since), tick.moment.instruction_pointer);
        true
    }

    /// The same for a notice.
    pub(super) fn hear(&mut self, &Notice { pid, tid, time, news }: &Notice<'_>) -> bool {
        let parent = match news {
            News::ProgramStarted { parent, .. } | News::Forked { parent } => Some(parent),
            _ => None,
        };
        // The records of a start come before the start of the timer.
        if !self.admit(pid, parent, time - 1) {
            return false;
        }
        let Some(process) = self.processes.get_mut(&pid) else { return false };
        let records = &mut self.records;
        match news {
            News::ProgramStarted { name, .. } => {
                process.start_program(until_zero(name), time - 1, records);
                process.is_program_in_doubt = true;
            }
            News::ThreadStarted => process.add_thread(tid, time - 1, records),
            News::ThreadEnded => process.remove_thread(tid, time, records),
            News::Mappings { lines, is_last_part } => {
                process.mappings.add_sent(lines, is_last_part, time.max(process.since), records)
            }
            _ => {}
        }
        true
    }

    /// Returns whether the process is watched, and adds it if it is new and ours.
    ///
    /// A message can claim any pid, and must not make us look into a stranger.
    fn admit(&mut self, pid: u32, claimed_parent: Option<u32>, time: u64) -> bool {
        if self.processes.contains_key(&pid) {
            return true;
        }
        let parent = match procfs::process_stat(pid).filter(|stat| stat.state != 'Z') {
            Some(stat) if self.is_ours(pid, stat.ppid.cast_unsigned()) => stat.ppid.cast_unsigned(),
            Some(_) => return false,
            None => 0,
        };
        self.add_child(pid, claimed_parent.unwrap_or(parent), time);
        true
    }

    fn is_ours(&self, pid: u32, parent: u32) -> bool {
        let has_our_variable = || {
            procfs::variable(pid, MAILBOX_VARIABLE)
                .is_some_and(|value| value == self.mailbox_address.as_bytes())
        };
        pid != std::process::id() && (self.processes.contains_key(&parent) || has_our_variable())
    }

    fn add_child(&mut self, pid: u32, parent: u32, time: u64) {
        let mut child = WatchedProcess::new(pid, time);
        if let Some(parent) = self.processes.get(&parent) {
            // If the child has gone on to another program, the next scan notices that.
            child.program.clone_from(&parent.program);
            child.mappings.inherit(&parent.mappings);
        }
        self.records.add(|schema| schema.fork(first_thread(pid), first_thread(parent), time));
        self.processes.insert(pid, child);
    }

    /// Call this after the round's messages. It gives the round all new records.
    pub(super) fn end_round(&mut self, round: &mut Round) {
        // A record is observed in this round only if it is earlier than the round.
        let time = round.now - 1;
        for pid in mem::take(&mut self.ended) {
            let Some(process) = self.processes.remove(&pid) else { continue };
            for &tid in process.threads.keys() {
                self.records.add(|schema| schema.exit(Task { pid, tid }, time));
            }
        }
        for process in self.processes.values_mut() {
            process.mappings.update_for_samples(&mut self.records);
        }
        if self.scans.is_due(round.now) {
            let start = clock::now();
            self.scan(time);
            self.scans.note_done(start);
        }
        if self.slow_scans.is_due(round.now) {
            let start = clock::now();
            self.scan_slowly(time);
            self.slow_scans.note_done(start);
        }
        round.task_records.append(&mut self.records.bytes);
    }

    /// Finds the processes that have started, called `exec` or ended without telling.
    fn scan(&mut self, time: u64) {
        let all = BTreeSet::from_iter(procfs::processes());
        self.strangers.retain(|pid| all.contains(pid));
        for pid in all {
            if self.processes.contains_key(&pid) || self.strangers.contains(&pid) {
                continue;
            }
            let Some(stat) = procfs::process_stat(pid) else { continue };
            if stat.state != 'Z' && self.is_ours(pid, stat.ppid.cast_unsigned()) {
                self.add_child(pid, stat.ppid.cast_unsigned(), time);
            } else {
                self.strangers.insert(pid);
            }
        }
        let mailbox_name = self.mailbox_address.split(' ').next().unwrap_or_default();
        for (&pid, process) in &mut self.processes {
            let program = procfs::program(pid);
            if program.is_none() && !procfs::is_running(pid) {
                self.ended.push(pid);
                continue;
            }
            // A process that has gained privileges no longer shows its program, and can have no samples.
            let has_changed = !is_same_program(&program, &process.program)
                || (mem::take(&mut process.is_program_in_doubt)
                    && cannot_have_sent_notices(pid, mailbox_name));
            if program.is_some() && has_changed {
                process.start_program(&name_of(pid), time, &mut self.records);
            }
            if self.lists_threads {
                process.list_threads(time, &mut self.records);
            }
        }
    }

    /// Keeps up with the processes that have no samples. Their dumps must be removed, and their waits named.
    fn scan_slowly(&mut self, time: u64) {
        for process in self.processes.values_mut() {
            process.mappings.update(time.max(process.since), &mut self.records);
            if self.lists_threads {
                for tid in Vec::from_iter(process.threads.keys().copied()) {
                    process.rename(tid, &name_of(tid), time, &mut self.records);
                }
            }
        }
    }
}

impl WatchedProcess {
    fn new(pid: u32, since: u64) -> Self {
        let threads = FxHashMap::from_iter([(pid, Vec::new())]);
        Self {
            pid,
            threads,
            program: procfs::program(pid),
            is_program_in_doubt: false,
            since,
            mappings: KnownMappings::new(pid),
        }
    }

    fn start_program(&mut self, name: &[u8], time: u64, records: &mut Records) {
        *self = Self::new(self.pid, time.max(self.since));
        self.threads.insert(self.pid, name.to_vec());
        records.add(|schema| schema.exec(self.pid, name, self.since));
    }

    fn add_thread(&mut self, tid: u32, time: u64, records: &mut Records) {
        self.threads.entry(tid).or_insert_with(|| {
            let time = time.max(self.since);
            records.add(|schema| schema.fork(Task { pid: self.pid, tid }, first_thread(self.pid), time));
            Vec::new()
        });
    }

    /// The first thread stays until its process has ended.
    fn remove_thread(&mut self, tid: u32, time: u64, records: &mut Records) {
        if tid != self.pid && self.threads.remove(&tid).is_some() {
            records.add(|schema| schema.exit(Task { pid: self.pid, tid }, time));
        }
    }

    fn rename(&mut self, tid: u32, name: &[u8], time: u64, records: &mut Records) {
        if let Some(known) = self.threads.get_mut(&tid)
            && !name.is_empty()
            && known != name
        {
            *known = name.to_vec();
            records.add(|schema| schema.comm(Task { pid: self.pid, tid }, name, time.max(self.since)));
        }
    }

    fn list_threads(&mut self, time: u64, records: &mut Records) {
        let Ok(listed) = procfs::threads(self.pid) else { return };
        let listed = FxHashSet::from_iter(listed);
        for tid in Vec::from_iter(self.threads.keys().copied().filter(|tid| !listed.contains(tid))) {
            self.remove_thread(tid, time, records);
        }
        for tid in listed {
            if !self.threads.contains_key(&tid) {
                self.add_thread(tid, time, records);
                self.rename(tid, &name_of(tid), time, records);
            }
        }
    }
}

/// The kernel changes the path of a program that has been deleted or replaced on the disk.
fn is_same_program(now: &Option<PathBuf>, before: &Option<PathBuf>) -> bool {
    now == before
        || now.as_ref().is_some_and(|path| path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)"))
}

/// A program sends notices through the mailbox, or its tracer does. One that has neither came after the last notice.
fn cannot_have_sent_notices(pid: u32, mailbox_name: &str) -> bool {
    let mappings = procfs::mappings_text(pid).unwrap_or_default();
    let has_mailbox = memchr::memmem::find(&mappings, mailbox_name.as_bytes()).is_some();
    !mappings.is_empty() && !has_mailbox && !is_traced(pid)
}

fn first_thread(pid: u32) -> Task {
    Task { pid, tid: pid }
}

fn name_of(tid: u32) -> Vec<u8> {
    procfs::stat(tid).map(|stat| stat.comm.into_bytes()).unwrap_or_default()
}

fn until_zero(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == 0).next().unwrap_or(name)
}
