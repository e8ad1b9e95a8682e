//! A VM whose agent is dormant, and the profilers that wake it.
#![allow(unsafe_code)]

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::Duration;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Background, Chain, Perf, Run, Score, Scratch, built, let_run, project};
use jitperf_wake::{DumpOptions, Woken};

const NOBODY: u32 = 65534;
const REPLAY: &str = "Woken Replaying outer inner";

/// `dormant_vm.c`, running.
struct Vm {
    scratch: Scratch,
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Vm {
    fn start() -> Self {
        Self::start_with(|scratch| scratch.command("./dormant_vm"))
    }

    fn start_with(command: impl FnOnce(&Scratch) -> Command) -> Self {
        let scratch = Scratch::new();
        let (include, library) = (format!("-I{}", project("capi/include").display()), built("libjitperf.a"));
        scratch
            .compile("tests/programs/dormant_vm.c", &[&include, "-DJITPERF_LINK", library.to_str().unwrap()]);
        let mut command = command(&scratch);
        if !command.get_envs().any(|(name, _)| name == "JITPERF_ENABLED") {
            command.env("JITPERF_ENABLED", "auto");
        }
        jitperf_tests::require_programs_of(&command);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut vm = Self { answers: BufReader::new(process.stdout.take().unwrap()), scratch, process };
        vm.ask('?');
        vm
    }

    /// The process that answers, and whether it is logging.
    fn ask(&mut self, command: char) -> (u32, bool) {
        write!(self.process.stdin.as_ref().unwrap(), "{command}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        let (pid, is_logging) = answer.trim().split_once(' ').expect("an answer");
        (pid.parse().unwrap(), is_logging == "1")
    }

    fn is_logging(&mut self) -> bool {
        self.ask('?').1
    }

    fn wake(&self) -> Woken {
        wake(self.process.id())
    }

    fn dumps(&self) -> Vec<PathBuf> {
        let entries = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let directories =
            entries(self.scratch.root()).filter(|path| path.to_string_lossy().contains("/jitted-"));
        directories.flat_map(|directory| entries(&directory)).collect()
    }

    /// The loads and marks of each dump, from the oldest on.
    fn stories(&self) -> Vec<String> {
        let story = |path| {
            let bytes = fs::read(path).unwrap();
            let dump = Dump::parse(&bytes).unwrap();
            let words = dump.records().filter_map(|entry| match entry.unwrap().record {
                Record::Load(load) => Some(load.name.escape_ascii().to_string()),
                Record::Logging(change) => Some(format!("{change:?}")),
                Record::Move(_) => Some("shadow".into()),
                _ => None,
            });
            (dump.header().timestamp, words.collect::<Vec<_>>().join(" "))
        };
        let mut stories: Vec<_> = self.dumps().into_iter().map(story).collect();
        stories.sort();
        stories.into_iter().map(|(_, story)| story).collect()
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        let status = self.process.wait().unwrap();
        assert!(status.success() || thread::panicking(), "{status}");
    }
}

fn wake(pid: u32) -> Woken {
    jitperf_wake::wake(pid, DumpOptions::default()).unwrap().expect("a dormant agent")
}

#[test]
fn a_dormant_agent_makes_no_file_and_no_system_call_before_or_after_a_waking() {
    for wakings in 0..2 {
        let mut vm = Vm::start();
        for _ in 0..wakings {
            let _woken = vm.wake();
            assert!(vm.is_logging());
        }
        assert!(!vm.is_logging());
        let status = fs::read_to_string(format!("/proc/{}/status", vm.process.id())).unwrap();
        assert!(status.contains("Threads:\t1\n") && status.contains("SigCgt:\t0000000000000000"), "{status}");
        write!(vm.process.stdin.as_ref().unwrap(), "s").unwrap();
        assert!(vm.process.wait().unwrap().success());
        assert_eq!(vm.dumps().len(), wakings);
    }
}

#[test]
fn an_ordinary_user_wakes_it_and_perf_gets_whole_stacks_of_code_compiled_earlier() {
    jitperf_tests::needs_root();
    let dumps = tempfile::Builder::new().prefix("jitted-").tempdir_in("/tmp").unwrap();
    let vm = Vm::start_with(|scratch| {
        for directory in [scratch.root(), dumps.path()] {
            fs::set_permissions(directory, Permissions::from_mode(0o777)).unwrap();
        }
        let mut command = scratch.command("./dormant_vm");
        command.env("BUSY", "1").env("JITPERF_DIR", dumps.path()).uid(NOBODY).gid(NOBODY);
        command
    });
    let pid = vm.process.id();
    let wake_as_nobody = move || {
        for call in [libc::SYS_setresgid, libc::SYS_setresuid] {
            // SAFETY: the calls take no pointer. Unlike libc's functions, they change only this thread.
            assert_eq!(unsafe { libc::syscall(call, NOBODY, NOBODY, NOBODY) }, 0);
        }
        let mut wishes = DumpOptions::default();
        wishes.stock_perf = true;
        jitperf_wake::wake(pid, wishes).unwrap().unwrap()
    };
    let woken = thread::spawn(wake_as_nobody).join().unwrap();
    // Yama would refuse the process's memory.
    let mut open =
        fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    assert!(!open.any(|file| file == Path::new(&format!("/proc/{pid}/mem"))));
    while fs::read_dir(&dumps).unwrap().count() == 0 {
        thread::sleep(Duration::from_millis(10));
    }
    let mut record = vm.scratch.command("perf");
    record.args(
        format!(
            "record -N -o perf.data -e cpu-clock:u --user-callchains -F 999 -k 1 --call-graph dwarf -p {pid} -- sleep 0.5"
        )
        .split(' '),
    );
    record.uid(NOBODY).gid(NOBODY).succeed();
    drop(woken);

    vm.scratch.command("chown").args(["0", "perf.data"]).succeed();
    vm.scratch.inject(&[]);
    Perf::DEBIAN.command(&vm.scratch).args("inject --jit -i perf.data -o stock.data".split(' ')).succeed();
    for recording in ["out.data", "stock.data"] {
        let samples = Perf::DEBIAN.samples(&vm.scratch, recording);
        let in_jit: Vec<_> = samples.iter().filter(|sample| sample.frames[0] == "inner").collect();
        assert!(in_jit.len() * 10 > samples.len() * 9, "{recording}: {} of {}", in_jit.len(), samples.len());
        Score::of(in_jit, |sample| {
            sample.frames.starts_with(&["inner", "outer", "run", "main"].map(String::from))
        })
        .require(100.0, recording);
    }
}

#[test]
fn record_wakes_it_and_a_late_replay_names_the_whole_recording() {
    for rarely in ["RARELY", "OFTEN"] {
        let mut vm = Vm::start_with(|scratch| {
            let mut command = scratch.command("setpriv");
            command
                .args(["--inh-caps=-all", "--bounding-set=-all", "./dormant_vm"])
                .envs([("BUSY", "1"), (rarely, "1")]);
            command
        });
        let pid = vm.process.id();
        let recorder =
            Background::start(&mut vm.scratch.unprivileged_jitperf(&["record", "-p", &pid.to_string()]));
        jitperf_tests::wait_for(|| vm.scratch.path("perf.data").exists().then_some(()));
        (0..20).for_each(|_| let_run(pid));
        assert!(vm.is_logging());
        let_run(pid);
        recorder.signal("INT");
        let messages = String::from_utf8(recorder.finish().stderr).unwrap();
        assert!(!jitperf_tests::has_warning(&messages), "{messages}");
        assert!(!vm.is_logging() && vm.dumps().is_empty());
        let chain = Chain::new(&["inner", "outer"]).called_by(&["run", "main"]).in_at_least(90);
        chain.score(&vm.scratch.stacks("perf.data")).require(100.0, rarely);
        chain.score(&Perf::DEBIAN.samples(&vm.scratch, "perf.data")).require(100.0, rarely);
    }
}

#[test]
fn record_switches_on_an_agent_that_is_dormant_or_off() {
    let launchers = ["JITPERF_ENABLED=auto", "--unset=JITPERF_ENABLED"];
    for (enabled, launcher) in [("auto", "--"), ("0", "--"), ("0", launchers[0]), ("0", launchers[1])] {
        let mut vm = Vm::start_with(|scratch| {
            let mut command = scratch.jitperf(&["record", "--", "env", launcher, "./dormant_vm"]);
            command.env("BY_FLAG", "1").env("JITPERF_ENABLED", enabled).env("BUSY", "1");
            command
        });
        let (pid, is_logging) = vm.ask('?');
        assert!(is_logging);
        let_run(pid);
        vm.process.wait().unwrap();
        Chain::new(&["inner", "outer"])
            .score(&vm.scratch.stacks("perf.data"))
            .require(100.0, (enabled, launcher));
    }
}

#[test]
fn each_waking_gets_a_dump_and_a_replay_and_lasts_until_the_last_profiler_has_gone() {
    let mut vm = Vm::start();
    vm.ask('c');
    let first = vm.wake();
    vm.ask('c');
    let second = vm.wake();
    drop(first);
    assert!(vm.ask('c').1);
    drop(second);
    assert!(!vm.ask('c').1);
    assert!(!fs::read_to_string(format!("/proc/{}/maps", vm.process.id())).unwrap().contains("jitted-"));
    let _again = vm.wake();
    vm.ask('?');
    assert_eq!(vm.stories(), [&format!("{REPLAY} late late Slept"), REPLAY]);
}

#[test]
fn a_dump_that_the_last_profiler_has_removed_is_made_anew_though_the_agent_never_slept() {
    let mut vm = Vm::start();
    let first = vm.wake();
    vm.ask('c');
    fs::remove_dir_all(vm.dumps()[0].parent().unwrap()).unwrap();
    drop(first);
    let _second = vm.wake();
    vm.ask('?');
    assert_eq!(vm.stories(), [REPLAY]);
}

#[test]
fn it_goes_back_to_sleep_when_its_profiler_is_killed() {
    let mut vm = Vm::start();
    let woken = vm.wake();
    assert!(vm.is_logging());
    // A kill closes the descriptor, and runs no destructor.
    let doorbell =
        fs::read_dir(format!("/proc/{}/fd", vm.process.id())).unwrap().map(|entry| entry.unwrap().path());
    let doorbell = doorbell
        .filter(|path| fs::read_link(path).unwrap().starts_with("/memfd:jitperf-doorbell-1 (deleted)"))
        .last();
    let inode = |path: &Path| Some(std::os::unix::fs::MetadataExt::ino(&path.metadata().ok()?));
    let ours = (3..1000)
        .find(|fd| inode(Path::new(&format!("/proc/self/fd/{fd}"))) == inode(doorbell.as_ref().unwrap()));
    std::mem::forget(woken);
    // SAFETY: its owner has been forgotten.
    unsafe { libc::close(ours.unwrap()) };
    thread::sleep(Duration::from_millis(1100));
    vm.ask('c');
    assert!(!vm.is_logging());
    let _restarted = vm.wake();
    vm.ask('?');
    assert_eq!(vm.stories(), [&format!("{REPLAY} late Slept"), REPLAY]);
}

#[test]
fn a_vm_that_has_switched_logging_off_stays_off() {
    let mut vm = Vm::start();
    vm.ask('0');
    let woken = vm.wake();
    assert!(!vm.ask('c').1 && vm.dumps().is_empty());
    assert!(vm.ask('1').1 && !vm.ask('0').1 && vm.ask('1').1);
    drop(woken);
    assert!(!vm.ask('1').1);
    assert_eq!(vm.stories(), [format!("{REPLAY} Paused Resumed Replaying outer inner Slept")]);
}

#[test]
fn of_forked_relatives_only_the_one_that_is_named_wakes() {
    let mut vm = Vm::start();
    let (child, _) = vm.ask('f');
    // A child that is no older than one tick of the clock counts as forked under the request.
    thread::sleep(Duration::from_millis(30));
    let parent_woken = vm.wake();
    assert_eq!(vm.ask('c'), (child, false));
    drop(parent_woken);
    let _child_woken = wake(child);
    assert_eq!(vm.ask('?'), (child, true));
    assert_eq!(vm.ask('q'), (vm.process.id(), false));
    assert!(vm.stories() == [REPLAY] && vm.dumps()[0].ends_with(format!("jit-{child}.dump")));
}

#[test]
fn a_child_that_is_forked_under_the_profiler_is_awake_until_it_goes() {
    for (fork, stories) in
        [('f', &[REPLAY, "late Slept"][..]), ('F', &["Woken Replaying outer inner late Slept"])]
    {
        let mut vm = Vm::start();
        let woken = vm.wake();
        assert!(vm.ask(fork).1 && vm.ask('c').1);
        drop(woken);
        assert!(!vm.is_logging());
        assert_eq!(vm.stories(), stories);
    }
}

#[test]
fn a_daemon_that_has_closed_the_descriptor_is_woken_through_its_memory() {
    let mut vm = Vm::start();
    vm.ask('d');
    let woken = vm.wake();
    assert!(vm.is_logging());
    drop(woken);
    assert!(!vm.is_logging());
}

#[test]
fn a_process_in_a_pid_namespace_is_woken_by_its_outer_id() {
    let mut vm = Vm::start_with(|scratch| {
        let mut command = scratch.command("unshare");
        command.args(["--map-root-user", "--pid", "--fork", "--mount-proc", "./dormant_vm"]);
        command
    });
    let children = vm.scratch.command("pgrep").args(["-P", &vm.process.id().to_string()]).succeed();
    let _woken = wake(children.trim().parse().unwrap());
    assert_eq!(vm.ask('?'), (1, true));
}

#[test]
fn every_copy_of_the_agent_wakes() {
    let mut vm = Vm::start_with(|scratch| {
        let mut command = scratch.command("./dormant_vm");
        command.arg(built("libjitperf.so"));
        command
    });
    let mut woken = vm.wake();
    vm.ask('?');
    assert_eq!(
        (vm.stories(), woken.refresh().unwrap()),
        (vec![REPLAY.into(), "Woken Replaying plug-in".into()], 0)
    );
}

#[test]
fn the_environment_overrides_the_flag_either_way() {
    for (enabled, can_be_woken, stories) in
        [("", true, &[][..]), ("0", false, &[]), ("1", false, &["outer inner"])]
    {
        let vm = Vm::start_with(|scratch| {
            let mut command = scratch.command("./dormant_vm");
            command.env("BY_FLAG", "1").env("JITPERF_ENABLED", enabled).env("JITPERF_STOCK_PERF", "0");
            command
        });
        assert_eq!(vm.stories(), stories);
        assert_eq!(
            jitperf_wake::wake(vm.process.id(), DumpOptions::default()).unwrap().is_some(),
            can_be_woken
        );
    }
}
