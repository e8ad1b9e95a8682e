//! `record -p` gets Java names from a running JVM, which prints nothing and is left with no file of ours.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jitperf_tests::{Background, Chain, Run, Scratch, let_run, needs_root, project, tool, wait_for};

/// JDK 8, Debian's 17, and 25.
fn javas() -> [PathBuf; 3] {
    let debians = Scratch::new().command("sh").args(["-c", "readlink -f $(command -v java)"]).succeed();
    [tool("jdk-8/bin/java"), debians.trim().into(), tool("jdk-25/bin/java")]
}

/// A JVM that runs `Chain`, with its output in the file `printed`.
struct Jvm {
    scratch: Scratch,
    process: Background,
}

impl Jvm {
    /// `script` ends with the words that come before the JVM's options. In it, `$0` is `java`.
    fn launch(java: &Path, script: &str, options: &str) -> Self {
        let scratch = Scratch::new();
        let sources = ["tests/workloads/Chain.java", "tests/programs/SlowStart.java"].map(project);
        scratch.command(tool("jdk-8/bin/javac")).args(["-d", "."]).args(sources).succeed();
        fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o777)).unwrap();
        // From JDK 21 on, a JVM warns of an agent unless it has this option.
        let quiet = "-XX:+IgnoreUnrecognizedVMOptions -XX:+EnableDynamicAgentLoading -XX:-Inline";
        let script = format!("{script} {quiet} {options} Chain 120 >printed 2>&1");
        let mut command = scratch.command("unshare");
        command.args(["--mount", "sh", "-c", &script]).arg(java).env_remove("JITPERF_DIR");
        Self { process: Background::start(&mut command), scratch }
    }

    fn start(java: &Path, script: &str, options: &str) -> Self {
        let jvm = Self::launch(java, script, options);
        (0..4).for_each(|_| let_run(jvm.process.pid()));
        jvm
    }

    fn attach(&self) -> String {
        let output =
            self.scratch.jitperf(&["record", "-d", "1", "-p", &self.process.pid().to_string()]).finish();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    fn require_names(&self, case: impl std::fmt::Debug) {
        Chain::workload().called_by(&["main"]).score(&self.scratch.stacks("perf.data")).require(99.0, case);
    }

    /// A path as the JVM sees it.
    fn inside(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.process.pid()).into()
    }

    /// Ends it, and requires that it has printed nothing. Unlike a kill, this has the JVM remove its socket.
    #[track_caller]
    fn finish(self) {
        self.process.signal("TERM");
        self.process.finish();
        assert_eq!(fs::read_to_string(self.scratch.path("printed")).unwrap(), "");
    }
}

const PLAIN: &str = r#"exec "$0""#;

#[test]
fn attaches_twice() {
    needs_root();
    for java in javas() {
        let jvm = Jvm::start(&java, PLAIN, "");
        for time in 1..=2 {
            jvm.attach();
            jvm.require_names((&java, time));
        }
        jvm.finish();
    }
}

#[test]
fn root_attaches_to_another_users_jvm_in_a_container_with_noexec_mounts() {
    needs_root();
    for (java, noexec) in javas().into_iter().zip(["/tmp", "/tmp /var/tmp /dev/shm", "/tmp /var/tmp"]) {
        // The tools lie in a home directory, which the other user cannot enter. Our library's cache is hidden too.
        let script = format!(
            "mount -t tmpfs none /mnt && mkdir /mnt/jdk /mnt/here && mount --bind . /mnt/here && cd /mnt/here && \
             java=$(readlink -f $0) && mount --bind ${{java%/bin/java}} /mnt/jdk && mount -t tmpfs none /var/cache && \
             for place in {noexec}; do mount -t tmpfs -o noexec none $place; done && \
             LD_LIBRARY_PATH=/mnt/lib && mkdir /mnt/lib && mount --bind ${{0%/bin/java}}/lib /mnt/lib && \
             export LD_LIBRARY_PATH && exec setpriv --reuid 65534 --regid 65534 --clear-groups /mnt/jdk/bin/java"
        );
        let jvm = Jvm::start(&java, &script, "");
        for time in 1..=2 {
            let messages = jvm.attach();
            jvm.require_names((&java, time, messages));
            let mut find = jvm.scratch.command("find");
            find.args(["/tmp/", "/var/tmp/", "/dev/shm/", "/mnt/here/"].map(|place| jvm.inside(place)));
            let left =
                find.args("-name perf.data.jit -prune -o ( -name *jitperf* -o -name .attach_pid* -o -name jitted-* ) -print".split(' ')).succeed();
            assert_eq!(left, "", "{java:?}");
        }
        jvm.finish();
    }
}

#[test]
fn no_dump_stays_in_the_root_of_a_jvm_under_chroot() {
    needs_root();
    let script = r#"mkdir -m 700 jail && mkdir jail/root && mount --rbind / jail/root && mount -t tmpfs none jail/root/tmp &&
        cp *.class jail/root/tmp && exec chroot --userspec 65534:65534 jail/root "$0" -cp /tmp"#;
    let jvm = Jvm::start(&javas()[1], script, "");
    jvm.attach();
    jvm.require_names("chroot");
    assert_eq!(jvm.scratch.command("find").arg(jvm.inside("/tmp/")).args(["-name", "jit*"]).succeed(), "");
    jvm.finish();
}

#[test]
fn a_jvm_that_is_still_starting_is_waited_for() {
    needs_root();
    for java in javas() {
        let jvm = Jvm::launch(&java, PLAIN, "-Xshare:off -Djava.system.class.loader=SlowStart");
        wait_for(|| jvm.scratch.path("starting").exists().then_some(()));
        std::thread::scope(|scope| {
            scope.spawn(|| jvm.attach());
            // However long the recorder takes to get there, the result must be the same.
            std::thread::sleep(Duration::from_secs(1));
            fs::write(jvm.scratch.path("go"), "").unwrap();
        });
        assert!(jvm.scratch.stacks("perf.data").iter().any(|sample| sample.has("Chain.main")), "{java:?}");
        jvm.finish();
    }
}

#[test]
fn a_jvm_that_refuses_attaching_gets_no_signal_wherever_its_flag_is() {
    needs_root();
    for java in javas() {
        let script = format!("printf '+DisableAttachMechanism\\n-UsePerfData\\n' >flags; {PLAIN}");
        let jvm = Jvm::start(&java, &script, "-XX:Flags=flags");
        assert!(jvm.attach().contains("-XX:+DisableAttachMechanism"), "{java:?}");
        jvm.finish();
    }
}

#[test]
fn a_jvm_that_has_lost_its_socket_is_signalled_only_if_it_makes_another() {
    needs_root();
    for (java, makes_another) in javas().into_iter().zip([false, true, true]) {
        let jvm = Jvm::start(&java, PLAIN, "");
        jvm.attach();
        fs::remove_file(format!("/tmp/.java_pid{}", jvm.process.pid())).unwrap();
        let messages = jvm.attach();
        if makes_another {
            jvm.require_names(&java);
        } else {
            assert!(messages.contains("has been removed"), "{messages}");
        }
        jvm.finish();
    }
}

#[test]
fn a_jvm_that_leaves_signals_alone_is_reached_without_one() {
    needs_root();
    let jvm = Jvm::start(&javas()[1], PLAIN, "-Xrs");
    jvm.attach();
    jvm.require_names("-Xrs");
    let socket = format!("/tmp/.java_pid{}", jvm.process.pid());
    fs::remove_file(socket).unwrap();
    assert!(jvm.attach().contains("has been removed"));
    jvm.finish();
}

#[test]
fn a_program_that_only_looks_like_hotspot_gets_no_signal() {
    assert!(attach_to_false_jvm("JNI_CreateJavaVM").contains("it is not HotSpot"));
    assert!(!attach_to_false_jvm("anything_else").contains("Java"));
}

/// Attaches to a process whose `libjvm.so` defines this function, and returns the recorder's messages.
fn attach_to_false_jvm(function: &str) -> String {
    let scratch = Scratch::new();
    let library =
        scratch.compile("tests/programs/spin.c", &["-shared", "-fPIC", &format!("-Dmain={function}")]);
    fs::rename(library, scratch.path("libjvm.so")).unwrap();
    let program = "import ctypes, signal, time; ctypes.CDLL('./libjvm.so'); \
        open('/proc/self/comm', 'w').write('Signal Dispatch'); \
        signal.signal(signal.SIGQUIT, lambda *_: open('signalled', 'w')); open('up', 'w'); time.sleep(60)";
    let process = Background::start(scratch.command("python3").args(["-c", program]));
    wait_for(|| scratch.path("up").exists().then_some(()));
    let output = scratch.jitperf(&["record", "-d", "0.2", "-p", &process.pid().to_string()]).finish();
    assert!(output.status.success() && !scratch.path("signalled").exists(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}
