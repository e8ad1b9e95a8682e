//! A service and its supervisor do not notice the recorder between them.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use jitperf_tests::{Background, Run, Scratch, built, needs_root, process_status, wait_for};
use libc::{SIGABRT, SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

const MODES: [&[&str]; 3] = [&["record"], &["record", "--every", "10s", "-o", "periods"], &["top"]];

/// `tests/programs/service.c` under a recorder.
struct Service {
    scratch: Scratch,
    recorder: Background,
    pid: u32,
}

impl Service {
    fn start(mode: &[&str], arguments: &[&str]) -> Self {
        let scratch = Scratch::new();
        let program = scratch.compile("tests/programs/service.c", &[]);
        fs::rename(program, scratch.path("daemon")).unwrap();
        let recorder = Background::start(scratch.jitperf(mode).args(["--", "./daemon"]).args(arguments));
        wait_for(|| (scratch.path("service").exists() && scratch.path("worker").exists()).then_some(()));
        let service = Self { pid: recorder.child(), scratch, recorder };
        service.settle();
        service
    }

    fn log(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.scratch.path(name)).unwrap().lines().map(str::to_owned).collect()
    }

    /// Signals are passed on in order, so all earlier ones have been dealt with when one more has arrived.
    fn settle(&self) {
        let marker = libc::SIGRTMAX().to_string();
        let count = || self.log("service").iter().filter(|line| **line == marker).count();
        let before = count();
        self.recorder.signal(&marker);
        wait_for(|| (count() > before).then_some(()));
    }

    /// Ends it, and gives what the service and the worker have got.
    fn finish(self) -> [Vec<String>; 2] {
        self.settle();
        fs::write(self.scratch.path("end"), "").unwrap();
        let mut logs = [self.log("service"), self.log("worker")];
        logs[0].retain(|line| *line != libc::SIGRTMAX().to_string());
        let output = self.recorder.finish();
        assert_eq!(output.status.code(), Some(9), "{output:?}");
        logs
    }
}

fn texts(signals: &[i32]) -> Vec<String> {
    signals.iter().map(i32::to_string).collect()
}

#[test]
fn a_signal_to_the_recorder_goes_to_the_program_once_and_only_to_it() {
    let signals =
        texts(&[SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH, SIGCONT]);
    for mode in MODES {
        let service = Service::start(mode, &[]);
        for signal in &signals {
            service.recorder.signal(signal);
            service.settle();
        }
        let queue = ["--queue", "77", "-s", "40", &service.recorder.pid().to_string()];
        service.scratch.command("/bin/kill").args(queue).succeed();
        assert_eq!(service.finish(), [[&signals[..], &["40=77".into()]].concat(), Vec::new()], "{mode:?}");
    }
}

#[test]
fn a_signal_to_the_whole_group_is_not_sent_again() {
    let signals = texts(&[SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGINT]);
    let service = Service::start(MODES[0], &[]);
    for signal in &signals {
        service.recorder.signal_group(signal);
        service.settle();
    }
    service.recorder.signal("TERM");
    assert_eq!(service.finish(), [[&signals[..], &texts(&[SIGTERM])].concat(), signals]);
}

#[test]
fn a_program_that_has_left_the_group_still_gets_its_signals() {
    let service = Service::start(MODES[0], &["alone"]);
    service.recorder.signal_group("INT");
    assert_eq!(service.finish(), [texts(&[SIGINT]), Vec::new()]);
}

#[test]
fn pkill_reaches_the_program_once_by_either_name() {
    let service = Service::start(MODES[1], &[]);
    let group = service.recorder.pid().to_string();
    for pattern in [&["-f", "daemon"][..], &["-f", "jitperf record"], &["jitperf"]] {
        service.scratch.command("pkill").args(["-USR1", "-g", &group]).args(pattern).succeed();
        service.settle();
    }
    assert_eq!(service.finish()[0], texts(&[SIGUSR1; 3]));
}

#[test]
fn job_control_stops_and_continues_both() {
    let service = Service::start(MODES[0], &[]);
    let are_stopped =
        || [service.recorder.pid(), service.pid].map(|pid| process_status(pid).unwrap()[0] == "T");
    for send in [Background::signal_group, Background::signal] {
        send(&service.recorder, "TSTP");
        wait_for(|| (are_stopped() == [true; 2]).then_some(()));
        send(&service.recorder, "CONT");
        service.settle();
        assert_eq!(are_stopped(), [false; 2]);
    }
    assert_eq!(service.finish()[0], texts(&[SIGCONT; 2]));
}

#[test]
fn ignored_signals_and_systemds_variables_are_the_programs() {
    let scratch = Scratch::new();
    let supervisor = "trap '' PIPE CHLD HUP; LISTEN_PID=$$ WATCHDOG_PID=$$ SYSTEMD_EXEC_PID=1 exec \"$@\"";
    let program = "import os; e = os.environ; own = str(os.getpid()); \
        print(e['LISTEN_PID'] == own, e['WATCHDOG_PID'] == own, e['SYSTEMD_EXEC_PID']); exit(7)";
    let run = |wrapper: &[&str], command: &[&str]| {
        let output =
            scratch.command("bash").args(["-c", supervisor, "bash"]).args(wrapper).args(command).finish();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let jitperf = built("jitperf");
    let recorder = [jitperf.to_str().unwrap(), "record", "--every", "1s", "-o", "periods", "--"];
    assert_eq!(run(&recorder, &["python3", "-c", program]), (Some(7), "True True 1\n".into()));
    // These digits leave out glibc's own signals, which `posix_spawn` ignores.
    let masks = ["grep", "-oP", r"^Sig(Ign|Blk).*\K.{7}$", "/proc/self/status"];
    assert_eq!(run(&recorder, &masks), run(&[], &masks));
}

#[test]
fn a_pipe_that_the_service_closes_is_closed() {
    let scratch = Scratch::new();
    let script = "echo ready; exec >&-; until [ -e end ]; do sleep 0.02; done";
    // `timeout` would hold the pipe too, so the shell gives it to the recorder alone.
    let mut shell = scratch.command("timeout");
    shell.args(["60", "sh", "-c", "exec \"$@\" >pipe", "sh"]).arg(built("jitperf"));
    shell.args(MODES[1]).args(["--", "sh", "-c", script]);
    scratch.command("mkfifo").arg("pipe").succeed();
    let mut recorder = shell.stderr(Stdio::null()).spawn().unwrap();
    let mut text = String::new();
    fs::File::open(scratch.path("pipe")).unwrap().read_to_string(&mut text).unwrap();
    assert!(text == "ready\n" && recorder.try_wait().unwrap().is_none());
    fs::write(scratch.path("end"), "").unwrap();
    assert!(recorder.wait().unwrap().success());
}

#[test]
fn as_a_containers_first_process_it_reaps_orphans() {
    needs_root();
    let scratch = Scratch::new();
    let script = "(true & echo $! >orphan); while [ -e /proc/$(cat orphan) ]; do sleep 0.02; done; exit 5";
    let mut command = scratch.command("timeout");
    command.args("-s KILL 60 unshare --pid --fork --kill-child --mount-proc".split(' '));
    let output = command.arg(built("jitperf")).args(MODES[1]).args(["--", "sh", "-c", script]).finish();
    assert_eq!(output.status.code(), Some(5), "{output:?}");
}

#[test]
fn a_service_runs_whatever_is_wrong_with_its_profiling() {
    let scratch = Scratch::new();
    let forbidding = scratch.compile("tests/programs/forbid_perf_events.c", &[]);
    fs::write(scratch.path("file"), "mine").unwrap();
    let require = |command: &mut Command, options: &str, cause: &str| {
        command.args(["record", "--every", "1s"]).args(options.split(' '));
        let script =
            "echo ran $JITPERF_PUSH_USER; trap 'exit 7' USR1; kill -USR1 $PPID; while :; do sleep 0.02; done";
        let output = command.args(["--", "sh", "-c", script]).finish();
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(7) && output.stdout == b"ran\n" && messages.contains(cause),
            "{output:?}"
        );
    };
    let local = "--push http://127.0.0.1:1";
    require(
        scratch.command(forbidding).arg(built("jitperf")),
        "-e cpu-clock -o periods",
        "--cap-add PERFMON",
    );
    require(&mut scratch.jitperf(&[]), "-o file", "it is a file");
    require(&mut scratch.jitperf(&[]), "-o periods --symfs absent", "absent");
    require(&mut scratch.jitperf(&[]), &format!("{local} --label zone="), "KEY=VALUE");
    require(scratch.jitperf(&[]).env("JITPERF_PUSH_USER", "alone"), local, "set either");
    require(scratch.jitperf(&[]).env("JITPERF_SHIM", "absent.so"), "-o periods", "JITPERF_SHIM");
    assert_eq!(fs::read_to_string(scratch.path("file")).unwrap(), "mine");

    let output = scratch.jitperf(MODES[1]).args(["--", "./absent"]).finish();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("cannot run")
    );
}

#[test]
fn a_service_runs_under_any_limit_on_descriptors() {
    let scratch = Scratch::new();
    for limit in 8..30 {
        let mut command = scratch.command("prlimit");
        command.arg(format!("--nofile={limit}")).arg(built("jitperf")).args(MODES[1]);
        assert_eq!(command.args(["--", "echo", "ran"]).succeed(), "ran\n", "{limit}");
    }
}

#[test]
fn a_log_that_nobody_reads_holds_up_neither_the_start_nor_a_signal_nor_the_end() {
    let scratch = Scratch::new();
    scratch.command("mkfifo").arg("log").succeed();
    let fill = "exec 2<>log; dd if=/dev/zero of=log oflag=nonblock bs=1 2>/dev/null; exec \"$@\"";
    let service = "trap 'exit 7' TERM; kill $PPID; while :; do sleep 0.02; done";
    let mut command = scratch.command("timeout");
    command.args(["-s", "KILL", "60", "sh", "-c", fill, "sh"]).arg(built("jitperf")).args(MODES[1]);
    assert_eq!(command.args(["--", "sh", "-c", service]).finish().status.code(), Some(7));
}

#[test]
fn ctrl_c_on_a_terminal_ends_the_script_around_the_recorder() {
    let scratch = Scratch::new();
    let terminal = "import os, pty, sys, time
pid, terminal = pty.fork()
if pid == 0:
    os.execvp('bash', ['bash', '-c', *sys.argv[1:]])
while not os.path.exists('up'):
    time.sleep(0.02)
os.write(terminal, b'\\3')
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    let script = "\"$0\" record -- sh -c ': >up; exec sleep 60' 2>/dev/null; touch went_on";
    let status = scratch.command("python3").args(["-c", terminal, script]).arg(built("jitperf")).succeed();
    assert!(status == "-2\n" && scratch.path("perf.data.svg").exists() && !scratch.path("went_on").exists());
}
