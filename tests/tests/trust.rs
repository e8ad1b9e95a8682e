//! The recorder, as root, believes nothing that its target or another user controls.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, lchown, symlink};
use std::path::PathBuf;

use jitperf_tests::{Background, Run, Scratch, Toy, built, let_run, needs_root, project, wait_for};

const NOBODY: u32 = 65534;

/// Runs jitperf, which must neither fail nor hang, and gives its messages.
#[track_caller]
fn jitperf(scratch: &Scratch, arguments: &str) -> String {
    let mut command = scratch.command("timeout");
    let output = command.args(["-s", "KILL", "60"]).arg(built("jitperf")).args(arguments.split(' ')).finish();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn attach(scratch: &Scratch, pid: u32) -> String {
    jitperf(scratch, &format!("record -d 0.4 -p {pid}"))
}

fn has_samples_in(scratch: &Scratch, function: &str) -> bool {
    scratch.stacks("perf.data").iter().any(|sample| sample.has(function))
}

/// The toy JIT, running with a perf map.
struct Mapped {
    toy: Toy,
    process: Background,
    map: PathBuf,
}

impl Mapped {
    fn start() -> Self {
        let toy = Toy::compile(&[]);
        let process = Background::start(toy.scratch.command(&toy.program).args(["perf-map", "ms=60000"]));
        let_run(process.pid());
        Self { map: format!("/tmp/perf-{}.map", process.pid()).into(), toy, process }
    }

    /// Requires that attaching gives no names, and this cause.
    #[track_caller]
    fn require_refusal(&self, cause: &str) {
        let messages = attach(&self.toy.scratch, self.process.pid());
        assert!(messages.contains(cause) && !has_samples_in(&self.toy.scratch, "leaf_0"), "{messages}");
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.map);
    }
}

#[test]
fn another_users_perf_map_or_link_gives_no_names() {
    needs_root();
    let mapped = Mapped::start();
    attach(&mapped.toy.scratch, mapped.process.pid());
    assert!(has_samples_in(&mapped.toy.scratch, "leaf_0"));

    let copy = mapped.toy.scratch.path("copy");
    fs::copy(&mapped.map, &copy).unwrap();
    chown(&mapped.map, Some(NOBODY), None).unwrap();
    mapped.require_refusal("belongs to user 65534");
    fs::remove_file(&mapped.map).unwrap();
    symlink(copy, &mapped.map).unwrap();
    lchown(&mapped.map, Some(NOBODY), None).unwrap();
    mapped.require_refusal("belongs to user 65534");
}

#[test]
fn a_huge_perf_map_or_a_fifo_in_its_place_is_passed_over() {
    let mapped = Mapped::start();
    fs::File::options().write(true).open(&mapped.map).unwrap().set_len(1 << 40).unwrap();
    mapped.require_refusal("the limit is");
    fs::remove_file(&mapped.map).unwrap();
    mapped.toy.scratch.command("mkfifo").arg(&mapped.map).succeed();
    mapped.require_refusal("not a regular file");
}

#[test]
fn a_fifo_among_periods_in_an_archive_or_at_a_dumps_path_holds_nothing_up() {
    needs_root();
    let toy = Toy::compile(&[]);
    let scratch = &toy.scratch;
    let fifo = |path: &str| scratch.command("mkfifo").arg(path).succeed();
    jitperf(scratch, "record --every 1s -o periods -- ./toy_jit ms=200");
    fifo("periods/2026-01-01T00-00-00.000Z.pb.gz");
    assert!(jitperf(scratch, "report -i periods").contains("not a regular file; it is left out"));

    jitperf(scratch, "record -- ./toy_jit ms=100");
    jitperf(scratch, "archive -o all.tar");
    scratch
        .command("sh")
        .args(["-c", "mkdir -p x/root/proc; tar xf all.tar -C x; rm -f x/root/proc/kallsyms"])
        .succeed();
    fifo("x/root/proc/kallsyms");
    jitperf(scratch, "report -i x/perf.data");

    let script = "mkdir in && mount -t tmpfs none in && exec ./toy_jit dir=$PWD/in ms=60000";
    let container = Background::start(scratch.command("unshare").args(["--mount", "sh", "-c", script]));
    let_run(container.pid());
    fifo(&format!("in/jit-{}.dump", container.pid()));
    attach(scratch, container.pid());
    assert!(has_samples_in(scratch, "leaf_0"));
}

#[test]
fn a_link_in_a_container_leads_to_no_file_of_the_hosts() {
    needs_root();
    let scratch = Scratch::new();
    scratch.compile("tests/programs/spin.c", &["-static", "-Wl,--build-id=0xabcdef0123456789"]);
    let script = "mkdir -p root/old root/usr/lib/debug/.build-id/ab && objcopy --only-keep-debug spin spin.debug && \
        objcopy -S --add-gnu-debuglink=spin.debug spin root/spin && mv spin.debug hosts && rm spin";
    scratch.command("sh").args(["-c", script]).succeed();
    let link = scratch.path("root/usr/lib/debug/.build-id/ab/cdef0123456789.debug");
    let script = "mount --bind root root && cd root && pivot_root . old && exec /spin 60000";
    let container = Background::start(scratch.command("unshare").args(["--mount", "sh", "-c", script]));
    let_run(container.pid());

    let upwards = PathBuf::from("../".repeat(20)).join(scratch.path("hosts").strip_prefix("/").unwrap());
    for target in [scratch.path("hosts"), upwards] {
        symlink(target, &link).unwrap();
        attach(&scratch, container.pid());
        assert!(!has_samples_in(&scratch, "hot"));
        assert_eq!(
            scratch.command("find").args(["perf.data.jit", "-name", "*.debug", "-type", "f"]).succeed(),
            ""
        );
        fs::remove_file(&link).unwrap();
    }
    // The same link works where it leads to a file of the container's.
    fs::copy(scratch.path("hosts"), scratch.path("root/own")).unwrap();
    symlink("/own", &link).unwrap();
    attach(&scratch, container.pid());
    assert!(has_samples_in(&scratch, "hot"));
}

#[test]
fn the_dump_of_an_agent_that_was_woken_in_a_container_is_removed() {
    needs_root();
    let scratch = Scratch::new();
    let (include, library) = (format!("-I{}", project("capi/include").display()), built("libjitperf.a"));
    scratch.compile("tests/programs/dormant_vm.c", &[&include, "-DJITPERF_LINK", library.to_str().unwrap()]);
    let script =
        "mkdir in && mount -t tmpfs none in && mkfifo idle && JITPERF_DIR=$PWD/in exec ./dormant_vm <>idle";
    let mut command = scratch.command("unshare");
    command.args(["--mount", "sh", "-c", script]).env("JITPERF_ENABLED", "auto").env("BUSY", "1");
    let container = Background::start(&mut command);
    let_run(container.pid());
    attach(&scratch, container.pid());
    assert!(has_samples_in(&scratch, "inner"));
    let inside = format!("/proc/{}/root{}", container.pid(), scratch.path("in").display());
    wait_for(|| (fs::read_dir(&inside).unwrap().count() == 0).then_some(()));
}

#[test]
fn another_users_folder_for_elf_files_is_not_written_to() {
    needs_root();
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("perf.data.jit")).unwrap();
    chown(scratch.path("perf.data.jit"), Some(NOBODY), None).unwrap();
    let output = scratch.jitperf(&["record", "--", "touch", "ran"]).finish();
    assert!(String::from_utf8_lossy(&output.stderr).contains("belongs to user 65534"), "{output:?}");
    assert!(!scratch.path("ran").exists());
}

#[test]
fn a_binary_that_is_mostly_holes_is_not_read() {
    needs_root();
    let scratch = Scratch::new();
    scratch.compile("tests/programs/spin.c", &[]);
    let script =
        "mkdir in && mount -t tmpfs none in && cp spin in && truncate -s 2G in/spin && exec in/spin 60000";
    let container = Background::start(scratch.command("unshare").args(["--mount", "sh", "-c", script]));
    let_run(container.pid());
    attach(&scratch, container.pid());
    // On tmpfs, reading a hole through a mapping fills it.
    let inside = format!("/proc/{}/root{}", container.pid(), scratch.path("in/spin").display());
    assert!(fs::metadata(inside).unwrap().blocks() < 1000);
}

#[test]
fn the_closing_table_reads_source_maps_in_the_processs_root_and_as_its_user() {
    needs_root();
    let scratch = Scratch::new();
    fs::set_permissions(scratch.root(), fs::Permissions::from_mode(0o755)).unwrap();
    let script = "function hot() { for (const end = Date.now() + 500; Date.now() < end;) for (let i = 0; i < 1e6; i++); }\n\
        hot();\n//# sourceMappingURL=hot.js.map\n";
    fs::write(scratch.path("hot.js"), script).unwrap();
    for name in ["hosts", "own"] {
        let map = format!(r#"{{"version":3,"sources":["{name}.ts"],"names":[],"mappings":"AAAA"}}"#);
        fs::write(scratch.path(name), map).unwrap();
    }
    fs::set_permissions(scratch.path("hosts"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("hosts", scratch.path("hot.js.map")).unwrap();
    let table = |script: &str| {
        let output = scratch.jitperf(&["record", "--", "unshare", "--mount", "sh", "-c", script]).finish();
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(table("exec node hot.js").contains("hosts.ts"));
    let as_nobody = table("exec setpriv --reuid 65534 --regid 65534 --clear-groups node hot.js");
    assert!(as_nobody.contains("hot.js") && !as_nobody.contains("hosts.ts"), "{as_nobody}");
    // The container outlasts the recording, so that its mounts are still there.
    let script = "mkdir in && mount -t tmpfs none in && cp hot.js in && cp own in/hot.js.map && node in/hot.js && \
        { sleep 5 <&- >&- 2>&- & }";
    let in_container = table(script);
    assert!(in_container.contains("own.ts"), "{in_container}");
}
