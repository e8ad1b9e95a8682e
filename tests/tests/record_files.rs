//! `jitperf record` gets at the files that a process really has, and keeps what a later report needs.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{
    Background, Chain, Perf, Run, Score, Scratch, ShownSample, Toy, let_run, needs_root, project,
};

fn spin(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    scratch.compile("tests/programs/spin.c", flags)
}

#[track_caller]
fn require_hot(samples: &[ShownSample], case: impl std::fmt::Debug) {
    Chain::new(&["spin", "hot"]).called_by(&["main"]).score(samples).require(100.0, case);
}

#[test]
fn a_containers_binary_is_not_taken_for_the_hosts_at_the_same_path() {
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("bin")).unwrap();
        fs::rename(
            spin(&scratch, &[flags, &["-DHOT=hosts", "-DPADDING"]].concat()),
            scratch.path("bin/spin"),
        )
        .unwrap();
        spin(&scratch, flags);
        let script = "mount -t tmpfs none bin && cp spin bin && exec bin/spin $0";
        let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", script];
        scratch.jitperf(&["record", "--"]).args(unshare).arg("200").succeed();
        require_hot(&scratch.stacks("perf.data"), ("started", flags));

        let container = Background::start(scratch.command(unshare[0]).args(&unshare[1..]).arg("60000"));
        let_run(container.pid());
        scratch.jitperf(&["record", "-d", "0.5", "-p", &container.pid().to_string()]).succeed();
        drop(container);
        require_hot(&scratch.stacks("perf.data"), ("attached", flags));
        Perf::ALL.iter().for_each(|perf| require_hot(&perf.samples(&scratch, "perf.data"), (perf, flags)));
        assert!(scratch.jitperf(&["report"]).succeed().contains("(spin)"));
    }
}

#[test]
fn a_containers_dump_and_perf_map_are_found_under_its_own_pid_and_tmp() {
    for log in ["dir=/tmp", "perf-map"] {
        let toy = Toy::compile(&[]);
        let script = format!(
            "exec 3<toy_jit; mount -t tmpfs none /tmp && cat <&3 >/tmp/jit && chmod +x /tmp/jit && exec /tmp/jit {log} $0"
        );
        let unshare =
            ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", &script];
        let require_names = |case| {
            Score::of(&toy.scratch.stacks("perf.data"), |sample| sample.frames[0] == "leaf_0")
                .require(75.0, (log, case));
        };
        toy.scratch
            .jitperf(&["record", "--no-setup", "--"])
            .args(unshare)
            .arg("ms=300")
            .env_remove("LD_PRELOAD")
            .succeed();
        require_names("started");

        let container =
            Background::start(toy.scratch.command(unshare[0]).args(&unshare[1..]).arg("ms=60000"));
        let_run(container.child());
        toy.scratch.jitperf(&["record", "-d", "0.5", "-p", &container.child().to_string()]).succeed();
        require_names("attached");
    }
}

#[test]
fn files_that_are_gone_before_the_engine_gets_to_them_keep_their_names() {
    needs_root();
    let toy = Toy::compile(&[]);
    let scratch = &toy.scratch;
    scratch.compile("tests/programs/stall_engine.c", &[]);
    let record = |command: &[&str]| {
        // At this rate a sample is likely within an `exec`, where code has no name.
        scratch
            .jitperf(&["record", "-F", "4999", "--no-setup", "--", "./stall_engine"])
            .args(command)
            .succeed();
        scratch.stacks("perf.data")
    };
    let container = |program: &str, arguments: &str| {
        let script = format!(
            "exec 3<{program}; mount -t tmpfs none /tmp && cat <&3 >/tmp/own && chmod +x /tmp/own && exec /tmp/own {arguments}"
        );
        record(&["unshare", "--mount", "--pid", "--fork", "sh", "-c", &script])
    };
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        spin(scratch, flags);
        require_hot(&container("spin", "200"), ("container", flags));
        require_hot(&record(&["sh", "-c", "./spin 200; rm spin"]), ("removed", flags));
    }
    for log in ["dir=/tmp", "perf-map"] {
        Score::of(&container("toy_jit", &format!("{log} ms=300")), |sample| sample.frames[0] == "leaf_0")
            .require(75.0, log);
    }
}

#[test]
fn a_binary_that_is_rebuilt_or_overwritten_keeps_its_names() {
    for (flags, replace) in
        [(&[][..], "mv other spin"), (&[], "cp other spin"), (&["-Wl,--build-id=none"], "cp other spin")]
    {
        let scratch = Scratch::new();
        fs::rename(spin(&scratch, &[flags, &["-DHOT=other", "-DPADDING"]].concat()), scratch.path("other"))
            .unwrap();
        spin(&scratch, flags);
        scratch.jitperf(&["record", "--", "sh", "-c", &format!("./spin 400; {replace}")]).succeed();
        require_hot(&scratch.stacks("perf.data"), (flags, replace));

        scratch.jitperf(&["clean", "."]).succeed();
        scratch.jitperf(&["archive", "-o", "packed.tar"]).succeed();
        let elsewhere = Scratch::new();
        elsewhere.command("tar").arg("xf").arg(scratch.path("packed.tar")).succeed();
        drop(scratch);
        require_hot(&elsewhere.stacks("perf.data"), ("archived", flags, replace));
    }
}

#[test]
fn a_library_that_is_deleted_once_loaded_keeps_its_exported_names_without_privilege() {
    let scratch = Scratch::new();
    spin(&scratch, &["-shared", "-fPIC"]);
    let script = "import ctypes, os; library = ctypes.CDLL('./spin'); os.unlink('spin'); library.hot(300)";
    scratch.unprivileged_jitperf(&["record", "--no-setup", "--", "/usr/bin/python3", "-c", script]).succeed();
    Chain::new(&["hot"]).score(&scratch.stacks("perf.data")).require(100.0, "deleted");
}

#[test]
fn a_debug_link_is_followed_unless_it_leads_to_another_build() {
    for flags in [&[][..], &["-Wl,--build-id=none"]] {
        let scratch = Scratch::new();
        spin(&scratch, flags);
        let split = "mkdir .debug; objcopy --only-keep-debug spin .debug/spin.debug; strip spin; objcopy --add-gnu-debuglink=.debug/spin.debug spin";
        scratch.command("sh").args(["-ec", split]).succeed();
        scratch.jitperf(&["record", "--", "./spin"]).succeed();
        require_hot(&scratch.stacks("perf.data"), flags);
        assert!(scratch.jitperf(&["report"]).succeed().contains("spin.c:"));

        scratch
            .command("gcc")
            .args(["-g", "-DHOT=other", "-o", ".debug/spin.debug"])
            .args(flags)
            .arg(project("tests/programs/spin.c"))
            .succeed();
        assert!(!scratch.stacks("perf.data").iter().any(|sample| sample.has("other") || sample.has("hot")));
    }
}

#[test]
fn a_binary_without_section_headers_is_unwound_and_has_its_exported_names() {
    let scratch = Scratch::new();
    let program = spin(&scratch, &["-rdynamic", "-O2"]);
    scratch.command("llvm-objcopy").arg("--strip-sections").arg(&program).succeed();
    scratch.jitperf(&["record", "--"]).arg(program).succeed();
    Chain::new(&["[spin]", "hot"])
        .called_by(&["main"])
        .score(&scratch.stacks("perf.data"))
        .require(100.0, "no sections");
}

#[test]
fn a_copy_of_a_recording_outlasts_later_ones_and_a_cleaning() {
    let toy = Toy::compile(&[]);
    let images = || fs::read_dir(toy.scratch.path("perf.data.jit")).map_or(0, Iterator::count);
    toy.scratch.jitperf(&["record", "--", "./toy_jit", "generations=2"]).succeed();
    fs::create_dir(toy.scratch.path("kept")).unwrap();
    fs::copy(toy.scratch.path("perf.data"), toy.scratch.path("kept/before.data")).unwrap();
    for _ in 0..2 {
        toy.scratch.jitperf(&["record", "--", "true"]).succeed();
    }
    assert_eq!((toy.scratch.jitperf(&["clean", "."]).succeed(), images()), (String::new(), 8));
    Toy::score(&toy.scratch.stacks("kept/before.data")).require(100.0, "the copy");

    fs::remove_file(toy.scratch.path("kept/before.data")).unwrap();
    assert!(toy.scratch.jitperf(&["clean", "."]).succeed().contains("perf.data.jit") && images() == 0);
}
