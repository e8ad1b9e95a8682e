//! The snapshot of a process that is running.
//!
//! A thread is stopped only if it cannot notice that. Any other thread is read as it waits, and the result counts only
//! if the thread has not run meanwhile.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use jitperf_code::text::{printable, printable_bytes, printable_path};
use jitperf_engine::live::{EarlyFiles, LiveFiles, read_source};
use jitperf_engine::{ProcessFiles, StillProcess};
use jitperf_profile::ReadOptions;
use jitperf_record::halt::{Halter, position, with_halter};
use jitperf_record::{AwakeProcess, Messages, as_mmap, clock};
use jitperf_runtimes::{BlockedThread, LockReader, OutsideWalker};
use jitperf_sampler::{AddressSpace, SampledThread};
use jitperf_target::procfs::{self, MMPermissions, MemoryMap};
use jitperf_target::{Target, memory};
use jitperf_unwind::{Machine, Registers};

use crate::cpu::{self, RegisterLayout};
use crate::model::ThreadState;
use crate::unwinding::{self, CapturedThread, LARGEST_STACK, Shortfalls};
use crate::{Snapshot, locks, tasks};

/// How often to try a thread that has run while it was read.
const MOST_TRIES: usize = 50;
/// How long a woken agent has to log the code that its process already had.
const TIME_TO_REPLAY: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Takes the stacks of the process that has the thread `id`. What is said while a runtime is attached to goes to `messages`.
pub fn of_process(id: u32, options: &ReadOptions, messages: &mut dyn Write) -> Result<Snapshot> {
    let pid = procfs::process_of(id).with_context(|| format!("there is no process {id}"))?;
    ensure!(procfs::is_running(pid), "process {pid} has ended, and waits for its parent to notice");
    if let Some(error) = position::refusal(pid) {
        bail!("cannot look into process {pid}: {error}; use sudo, or give the container CAP_SYS_PTRACE");
    }
    let mut process = RunningProcess::open(pid, options)?;
    let mut attempt = process.snapshot()?;
    if !attempt.needs_log {
        return Ok(process.finish(attempt));
    }

    // Only a process that needs it is woken, since that changes the process for a while.
    if let Some(_awake) = AwakeProcess::new(pid, &mut Messages(messages)) {
        let start = Instant::now();
        while attempt.needs_log && start.elapsed() < TIME_TO_REPLAY {
            std::thread::sleep(POLL_INTERVAL);
            attempt = process.snapshot()?;
        }
    }
    Ok(process.finish(attempt))
}

pub(crate) struct RunningProcess {
    pid: u32,
    machine: Machine,
    files: LiveFiles,
    pub(crate) still: StillProcess,
    mappings: Vec<MemoryMap>,
}

struct Attempt {
    snapshot: Snapshot,
    has_nameless_code: bool,
    /// Whether more of the process's log would give more frames or names.
    needs_log: bool,
}

struct LiveThread {
    captured: CapturedThread,
    stack: Bytes,
    /// How often the thread had got a CPU when it was read.
    turns: Option<u64>,
    /// Whether it was still where it had been read when all threads had been read.
    has_stayed: bool,
}

impl RunningProcess {
    pub(crate) fn open(pid: u32, options: &ReadOptions) -> Result<Self> {
        let machine = Machine::named(std::env::consts::ARCH);
        let files = LiveFiles::new(
            Path::new(""),
            options.given_paths()?,
            machine.elf_machine(),
            EarlyFiles::default(),
        );
        let read_source = Box::new(move |path: &Path| read_source(&Target::of(pid)?, path));
        let still = StillProcess::new(pid, machine, jitperf_runtimes::for_engine(), read_source);
        Ok(Self { pid, machine, files, still, mappings: Vec::new() })
    }

    /// Catches up with the process's mappings, and with what it has logged until `time`.
    pub(crate) fn read_code(&mut self, time: u64) -> Result<()> {
        let pid = self.pid;
        self.mappings =
            procfs::mappings(pid).with_context(|| format!("cannot read the mappings of process {pid}"))?;
        for mapping in self.mappings.iter().filter(|mapping| mapping.perms.contains(MMPermissions::EXECUTE)) {
            let mmap = as_mmap(pid, mapping);
            let opened = self.files.open_mapping(&mmap);
            self.still.map(&mmap, opened.file);
            if let Some(log) = opened.log {
                self.still.add_growing_log(log);
            }
        }
        for log in self.files.find_unannounced_logs(pid, time) {
            self.still.add_growing_log(log);
        }
        self.still.apply_logs(time);
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Attempt> {
        let pid = self.pid;
        let mut warnings = Vec::new();
        let loaded = jitperf_runtimes::in_process(pid);
        let walker = unwinding::find_walker(&loaded, &mut warnings);
        let tids = procfs::threads(pid).with_context(|| format!("process {pid} has ended"))?;
        let mut reader = ThreadReader {
            machine: self.machine,
            threads: tids.into_iter().map(|tid| SampledThread::of_another_process(pid, tid)).collect(),
            walker: walker.as_deref(),
            locks: jitperf_runtimes::find_lock_reader(&loaded),
        };
        let (time, live_threads) = with_halter(|halter| reader.read_all(pid, halter, &mut warnings));
        let all_threads = reader.threads;
        self.read_code(time)?;

        let mut shortfalls = Shortfalls::default();
        let mut threads = Vec::new();
        for live in &live_threads {
            let stack_at = |pointer| live.stack_at(pointer, &self.mappings);
            threads.push(unwinding::unwind(&mut self.still, &live.captured, &stack_at, &mut shortfalls));
        }
        warnings.extend(shortfalls.warnings);
        for path in shortfalls.unread_binaries {
            warnings.push(format!("{} cannot be read, so its frames have no names", printable_path(&path)));
        }
        let command = printable_bytes(&procfs::command_line(pid).join(&b' ')).into_owned();
        let mut deadlocks = locks::deadlocks(&threads);
        // The threads of a circle may have been read at different times.
        let stands_still =
            |tid: &u32| live_threads.iter().any(|live| live.captured.tid == *tid && live.has_stayed);
        deadlocks.retain(|circle| circle.iter().all(stands_still));
        let tasks = tasks::read(&mut self.still, &loaded, &all_threads, &mut warnings).unwrap_or_default();
        let snapshot = Snapshot { pid, command, threads, deadlocks, tasks, warnings };
        let Shortfalls { has_nameless_code, lacks_declared_frames, .. } = shortfalls;
        Ok(Attempt { snapshot, has_nameless_code, needs_log: has_nameless_code || lacks_declared_frames })
    }

    fn finish(mut self, attempt: Attempt) -> Snapshot {
        let mut snapshot = attempt.snapshot;
        if attempt.has_nameless_code {
            snapshot.warnings.push(
                "some frames are in generated code that the process has not logged; start it under `jitperf record`, \
                 or make it write a jitdump"
                    .to_owned(),
            );
        }
        let findings = self.files.take_findings().into_iter().chain(self.still.into_findings());
        let faults = findings.map(jitperf_profile::of_engine).filter(|finding| finding.is_fault);
        snapshot.warnings.extend(faults.map(|fault| fault.to_string()));
        snapshot
    }
}

struct ThreadReader<'a> {
    machine: Machine,
    threads: Vec<SampledThread>,
    walker: Option<&'a dyn OutsideWalker>,
    locks: Option<Box<dyn LockReader>>,
}

impl ThreadReader<'_> {
    /// Returns the time at which the threads stood still, too.
    fn read_all(
        &mut self,
        pid: u32,
        halter: &mut Halter,
        warnings: &mut Vec<String>,
    ) -> (u64, Vec<LiveThread>) {
        let tids: Vec<u32> = self.threads.iter().map(|thread| thread.tid).collect();
        // A stop changes the state that the kernel gives.
        let stats: BTreeMap<_, _> = tids.iter().filter_map(|&tid| Some((tid, procfs::stat(tid)?))).collect();
        halter.halt(&tids);
        let mappings = procfs::mappings(pid).unwrap_or_default();

        let mut threads = Vec::new();
        for (tid, stat) in stats {
            let name = Some(printable(&stat.comm).into_owned());
            let state = state_of(stat.state);
            let captured = CapturedThread { tid, name, state, registers: None, walk: Vec::new(), lock: None };
            let mut thread = LiveThread { captured, stack: Bytes::new(), turns: None, has_stayed: false };
            let has_ended = thread.captured.state == ThreadState::Ended;
            let is_read =
                has_ended || (0..MOST_TRIES).any(|_| self.read(pid, &mut thread, halter, &mappings));
            if !is_read && procfs::stat(tid).is_some() {
                warnings.push(match &halter.refusal {
                    Some(error) => format!("thread {tid} is running, and cannot be stopped: {error}; a debugger or `jitperf record` may be tracing it"),
                    None => format!("thread {tid} did not stand still; try again"),
                });
            }
            threads.push(thread);
        }
        for thread in &mut threads {
            thread.has_stayed = thread.is_still_blocked();
        }
        threads.sort_by_key(|thread| thread.captured.tid != pid);
        (clock::now(), threads)
    }

    /// Returns false if the thread has not stood still.
    fn read(
        &mut self,
        pid: u32,
        thread: &mut LiveThread,
        halter: &mut Halter,
        mappings: &[MemoryMap],
    ) -> bool {
        let tid = thread.captured.tid;
        halter.halt(&[tid]);
        thread.turns = turns_of(tid);
        let of_stopped =
            halter.registers(tid).and_then(|bytes| RegisterLayout::of_size(bytes.len())?.registers(&bytes));
        let Some(registers) = of_stopped.or_else(|| self.registers_of_blocked(tid, mappings)) else {
            return false;
        };

        thread.captured.registers = Some(registers);
        thread.stack = read_stack(tid, registers.stack_pointer(), mappings);
        let sampled = SampledThread::of_another_process(pid, tid);
        if let Some(walker) = self.walker {
            thread.captured.walk_with(walker, AddressSpace::OfThread(tid), sampled);
        }
        if let (Some(locks), Some(standstill)) = (&mut self.locks, position::standstill(tid)) {
            let blocked = BlockedThread { thread: sampled, futex: standstill.futex };
            thread.captured.lock = locks::awaited_by(&mut **locks, blocked, &self.threads);
        }
        let has_stood_still = of_stopped.is_some() || thread.is_still_blocked();
        if !has_stood_still {
            thread.captured.registers = None;
            thread.captured.lock = None;
        }
        has_stood_still
    }

    fn registers_of_blocked(&self, tid: u32, mappings: &[MemoryMap]) -> Option<Registers> {
        let position = position::position(tid)?;
        let is_32_bit = mappings.iter().all(|mapping| mapping.address.1 <= 1 << 32);
        cpu::from_pointers(
            self.machine.arch(is_32_bit)?,
            position.instruction_pointer,
            position.stack_pointer,
        )
    }
}

impl LiveThread {
    fn is_still_blocked(&self) -> bool {
        position::position(self.captured.tid).is_some() && turns_of(self.captured.tid) == self.turns
    }

    /// A thread that is in a signal's handler may have a second stack. That one is read only now, after the thread has
    /// been let go, so it counts only if the thread is where it was.
    fn stack_at(&self, pointer: u64, mappings: &[MemoryMap]) -> Bytes {
        let Some(first) = self.captured.registers.map(|registers| registers.stack_pointer()) else {
            return Bytes::new();
        };
        if let Some(offset) = pointer.checked_sub(first).filter(|&offset| offset < self.stack.len() as u64) {
            return self.stack.slice(offset as usize..);
        }
        let tid = self.captured.tid;
        let second = read_stack(tid, pointer, mappings);
        let has_stayed = position::position(tid).is_some_and(|now| now.stack_pointer == first);
        if has_stayed { second } else { Bytes::new() }
    }
}

fn turns_of(tid: u32) -> Option<u64> {
    Some(procfs::schedstat(tid)?.pcount)
}

fn read_stack(tid: u32, pointer: u64, mappings: &[MemoryMap]) -> Bytes {
    let mapping = mappings.iter().find(|mapping| (mapping.address.0..mapping.address.1).contains(&pointer));
    let size = mapping.map_or(0, |mapping| (mapping.address.1 - pointer).min(LARGEST_STACK));
    let mut bytes = vec![0; size as usize];
    let read = memory::read(tid, pointer, &mut bytes);
    bytes.truncate(read);
    bytes.into()
}

fn state_of(letter: char) -> ThreadState {
    match letter {
        'R' => ThreadState::Running,
        'S' | 'I' => ThreadState::Waiting,
        'D' => ThreadState::Uninterruptible,
        'T' | 't' => ThreadState::Stopped,
        'Z' | 'X' => ThreadState::Ended,
        _ => ThreadState::Unknown,
    }
}
