//! A program has the same output, errors and exit status under `jitperf record` as without it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};

use jitperf_tests::{
    Background, CALM, Chain, Run, SOURCES, Scratch, built, needs_root, project, tool, wait_for,
};

/// A directory that every user can work in, with `jitperf` and `confined_vm` in it.
fn workplace() -> Scratch {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o777)).unwrap();
    scratch.compile("tests/programs/confined_vm.c", &[&format!("-I{}", project("capi/include").display())]);
    // Not written by this process, whose other threads fork.
    scratch.command("cp").arg(built("jitperf")).arg(".").succeed();
    scratch
}

/// Runs a script alone and with each source of samples, each time in a new directory. Gives that of the default.
#[track_caller]
fn require_same(script: &str, prepare: impl Fn(&mut Command)) -> Scratch {
    let run = |recorder: &str| {
        let scratch = workplace();
        let mut command = scratch.command("sh");
        command.args(["-c", &format!(r#"{recorder} bash -c 'exec 2>errors; eval "$0"' "$0""#), script]);
        prepare(command.envs(CALM));
        let Output { status, stdout, stderr } = command.finish();
        let errors = fs::read_to_string(scratch.path("errors")).unwrap_or_else(|_| panic!("{stderr:?}"));
        ((status.code(), String::from_utf8(stdout).unwrap(), errors), scratch)
    };
    let (alone, _) = run("");
    // Each script must get to its last word, so that runs that fail alike do not pass.
    assert!(alone.1.ends_with("done\n") || alone.1.ends_with("42\n"), "{script}: {alone:?}");
    let [of_default, _] = SOURCES.map(|source| {
        let (recorded, scratch) = run(&format!("./jitperf record {} --", source.join(" ")));
        assert_eq!(alone, recorded, "{source:?}: {script}");
        scratch
    });
    of_default
}

fn with_tools(command: &mut Command) {
    // Cargo sets the second, and Deno minds it.
    command.env("T", tool("")).env_remove("LD_LIBRARY_PATH");
}

#[test]
fn everyday_commands() {
    for script in [
        "seq 5000 | sort -r | gzip | gunzip | awk '{ sum += $1 } END { print sum }'; ls missing; echo done; exit 3",
        "yes | head -1; echo ${PIPESTATUS[@]}; sh -c 'kill -TERM $$'; echo $?; ls /proc/self/fd; echo done",
        "ulimit -a; umask; trap; grep -E '^(SigBlk|Threads|NoNewPrivs)' /proc/self/status; echo done",
        "timeout 5 echo --lang dart node java; env -i /bin/echo done",
        "echo 'main() { puts(\"done\"); }' >a.c; cc -w -std=gnu89 a.c && tar czf a.tgz a.out && tar xzf a.tgz && ./a.out",
        "echo 'int main() { return system(\"echo done\"); }' | cc -w -std=gnu89 -static -x c - && ./a.out",
    ] {
        require_same(script, |_| {});
    }
}

#[test]
fn tools_and_runtimes() {
    for script in [
        "git init -q . 2>&1 | wc -l; echo a >a; git add a; git write-tree; echo 'x:; @echo done' | make -f -",
        "echo 'int main() { puts(\"done\"); }' | gcc -w -std=gnu89 -fsanitize=address -x c - && ./a.out",
        "gdb -q -batch -ex run --args echo 1 | grep -c normally; strace -o /dev/null -f sh -c 'echo done'",
        "perl -e 'print `echo a`; system(\"echo done\")'",
        "printf 'package main\nfunc main() { println(1) }' | $(go env GOROOT)/bin/gofmt; echo done",
        "$T/node-18/bin/node -p process.execArgv; node -p 'child_process.execSync(\"node -p 6*7\") / 1'",
        "echo 'class A { public static void main(String[] a) { System.out.println(42); } }' >A.java; javac A.java; \
         jar cf a.jar A.class; java -XX:ArchiveClassesAtExit=a.jsa -cp a.jar A; java -Xshare:on -XX:SharedArchiveFile=a.jsa -cp a.jar A",
        "echo 'main(a) => print(a[0]);' >a.dart; $T/dart-sdk/bin/dart a.dart 42",
        "echo 'await new Deno.Command(\"echo\", {args: [42]}).spawn().status' | $T/deno/bin/deno run --allow-run=echo -",
        "$T/deno/bin/deno eval 'await new Deno.Command(Deno.execPath(), {args: [\"eval\", \"-p\", 42], env: {LD_PRELOAD: \"\"}}).spawn().status'; \
         ls | grep log; echo done",
        "$T/bun/node_modules/.bin/bun -e 'await Bun.$`sh -c \"env | grep BUN_JSC_; echo done\"`'",
        "$T/bun-1.2.8/node_modules/.bin/bun -e 'console.log(6 * 7)'",
        "$T/erlang/bin/erl -noshell -eval 'io:format(\"~p~n42~n\", [init:get_plain_arguments()]), halt().' -extra a",
        "php -r 'print_r($argv); echo `echo done`;' a b",
        "$T/ruby/bin/ruby --yjit -e 'p RubyVM::YJIT.enabled?; puts `echo done`'; $T/luajit/bin/luajit -e 'print(6 * 7)'",
    ] {
        require_same(script, with_tools);
    }
}

#[test]
fn pythons() {
    for script in [
        "$T/python-2.7/bin/python2 -c 'import os, sys; print sys.path; sys.stdout.flush(); os.system(\"echo done\")'",
        "$T/python-3.13/bin/python -c 'import subprocess, sys; print(sys.path, flush=True); subprocess.run([\"echo\", \"done\"])'",
    ] {
        require_same(script, with_tools);
    }
}

#[test]
fn programs_for_other_loaders() {
    let program =
        r#"echo 'int main() { system("grep stack /proc/$PPID/maps | cut -d\\  -f2"); puts("done"); }' >a.c"#;
    for command in [
        "i686-linux-gnu-gcc -w a.c -Wl,--dynamic-linker=/usr/i686-linux-gnu/lib/ld-linux.so.2,-rpath,/usr/i686-linux-gnu/lib && ./a.out",
        "musl-gcc -w a.c && ./a.out",
        r#"echo 'int main() { puts("done"); }' | aarch64-linux-gnu-gcc -w -x c - && qemu-aarch64 -L /usr/aarch64-linux-gnu a.out"#,
    ] {
        require_same(&format!("{program}; {command}"), |_| {});
    }
}

#[test]
fn children_that_cannot_see_our_files() {
    let system =
        "--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --symlink usr/bin /bin";
    for script in [
        format!("bwrap {system} --ro-bind confined_vm /vm sh -c /vm"),
        "unshare -rm sh -c 'mount -t tmpfs none /var/cache; mount -t tmpfs none .cache 2>&-; sh -c ./confined_vm'".into(),
        "unshare -rm sh -c 'mount -t tmpfs none /tmp; node -p 6*7; $T/bun/node_modules/.bin/bun -p 6*7; ./confined_vm'".into(),
        "unshare -rm sh -c 'mount --bind -o ro /tmp /tmp; $T/erlang/bin/erl -noshell -s init stop; ./confined_vm'".into(),
    ] {
        require_same(&script, with_tools);
    }
}

#[test]
fn a_directory_for_dumps_that_is_mounted_noexec_is_passed_over() {
    let scratch = workplace();
    let script = "mkdir dumps; mount -t tmpfs -o noexec none dumps; JITPERF_DIR=$PWD/dumps ./jitperf record ./confined_vm";
    assert_eq!(scratch.command("unshare").args(["-rm", "sh", "-ec", script]).succeed(), "done\n");
    require_countdown(&scratch);
}

#[track_caller]
fn require_countdown(scratch: &Scratch) {
    let chain = Chain::new(&["countdown"]).called_by(&["main"]);
    chain.score(&scratch.stacks("perf.data")).require(100.0, "countdown");
}

#[test]
fn a_child_that_becomes_another_user_is_still_profiled() {
    needs_root();
    require_countdown(&require_same("./confined_vm nobody", |_| {}));
    require_countdown(&require_same(
        "setpriv --reuid=65534 --regid=65534 --clear-groups ./confined_vm",
        |_| {},
    ));
    require_same("./confined_vm", |command| _ = command.uid(65534).gid(65534));
}

#[test]
fn a_process_that_enters_a_sandbox_goes_unprofiled_unless_it_has_prepared_the_agent() {
    require_same("./confined_vm strict; ./confined_vm early-strict", |_| {});
    require_countdown(&require_same("./confined_vm prepared", |_| {}));
}

#[test]
fn the_summary_says_why_a_process_went_unprofiled() {
    let scratch = workplace();
    for (script, why) in [
        ("./confined_vm strict long; true", "in a sandbox"),
        ("env -i ./confined_vm plain long", "lacked the preload library"),
    ] {
        let summary = scratch.jitperf(&["record", "--", "sh", "-c", script]).finish().stderr;
        assert!(String::from_utf8_lossy(&summary).contains(why), "{}", summary.escape_ascii());
    }
}

#[test]
fn a_vm_that_starts_after_the_recording_has_ended_hears_of_no_failure() {
    let scratch = workplace();
    let variables = scratch.jitperf(&["record", "--", "sh", "-c", "export -p"]).succeed();
    let late = |command: &str| {
        let mut shell = scratch.command("sh");
        let output = shell.args(["-c", &format!("eval \"$V\"; {command}")]).env("V", &variables).finish();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    };
    late("./confined_vm");
    late(&format!("{:?} --rounds 1", built("example-vm")));
    late(&format!("{:?} -p 42", tool("bun/node_modules/.bin/bun")));
    late("node -p 42");
}

#[test]
fn an_inherited_setting_does_not_keep_logging_off() {
    require_countdown(&require_same("./confined_vm", |command| _ = command.env("JITPERF_ENABLED", "0")));
}

#[test]
fn a_program_may_take_its_time_after_a_signal() {
    for (signal, whole_group, expected) in
        [("INT", true, "INT"), ("TERM", true, "TERM"), ("INT", false, "INT")]
    {
        let scratch = Scratch::new();
        let script = "leave() { echo $1 >>signals; sleep 2.5; exit 9; }; trap 'leave INT' INT; trap 'leave TERM' TERM; \
                      trap 'touch quit' QUIT; touch ready; while :; do sleep 0.05; done";
        let recorder = Background::start(&mut scratch.jitperf(&["record", "--", "bash", "-c", script]));
        wait_for(|| scratch.path("ready").exists().then_some(()));
        recorder.signal_group("QUIT");
        wait_for(|| scratch.path("quit").exists().then_some(()));
        if whole_group {
            recorder.signal_group(signal)
        } else {
            recorder.signal(signal)
        }
        let output = recorder.finish();
        let signals = fs::read_to_string(scratch.path("signals")).unwrap();
        assert_eq!((output.status.code(), signals.trim()), (Some(9), expected), "{output:?}");
    }
}
