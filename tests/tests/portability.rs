//! What a VM links, built with the oldest Rust, for other systems, and for musl.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitdump_format::{Dump, Record};
use jitperf_tests::{Run, Scratch, built, project, tool};

/// A crate of `portable.rs`, outside our workspace and with a lock file of its own.
struct Consumer {
    scratch: Scratch,
    toolchain: &'static str,
}

impl Consumer {
    fn new(toolchain: &'static str) -> Self {
        let scratch = Scratch::new();
        let [main, agent, capi] = ["tests/programs/portable.rs", "agent", "capi"].map(project);
        let manifest = format!(
            r#"package = {{ name = "portable", edition = "2024" }}
            bin = [{{ name = "portable", path = {main:?} }}]
            features.default = ["jitperf-agent/default"]
            dependencies.jitperf-agent = {{ path = {agent:?}, default-features = false }}
            target.'cfg(target_os = "linux")'.dependencies.jitperf-capi = {{ path = {capi:?}, default-features = false }}
            profile.dev = {{ debug = false, incremental = false }}
            workspace = {{}}"#
        );
        fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
        Self { scratch, toolchain }
    }

    fn target(&self) -> PathBuf {
        built("..").join(self.toolchain)
    }

    fn cargo(&self, arguments: &str) -> Command {
        let tools = tool(self.toolchain).join("bin");
        let mut cargo = Command::new(tools.join("cargo"));
        cargo.args(arguments.split(' ')).current_dir(self.scratch.root()).env_remove("LD_LIBRARY_PATH");
        cargo
            .env("RUSTC", tools.join("rustc"))
            .env("CARGO_TARGET_DIR", self.target())
            .env("RUSTFLAGS", "-Dwarnings");
        cargo
    }

    /// Runs the program, checks its dump, and gives the fault that it has printed.
    #[track_caller]
    fn run(&self, program: &str) -> String {
        let printed = self.scratch.command(self.target().join(program)).env("JITPERF_ENABLED", "1").succeed();
        let (path, fault) = printed.split_once('\n').unwrap();
        // A function that has moved is logged again.
        assert_eq!(names(path), ["compiled", "compiled", "interpreted"]);
        assert_eq!(
            self.scratch.command(self.target().join(program)).env_remove("JITPERF_ENABLED").succeed(),
            "\n"
        );
        fault.to_owned()
    }
}

fn names(dump: &str) -> Vec<String> {
    let bytes = fs::read(dump).unwrap();
    let names = Dump::parse(&bytes).unwrap().records().filter_map(|entry| match entry.unwrap().record {
        Record::Load(load) => Some(load.name.escape_ascii().to_string()),
        _ => None,
    });
    names.collect()
}

#[test]
fn the_oldest_rust_builds_it_for_linux_macos_and_windows_and_features_leave_crates_out() {
    let consumer = Consumer::new("rust-oldest");
    assert!(consumer.cargo("--version").succeed().starts_with("cargo 1.85."));
    let linker = ("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "gcc");
    consumer.cargo("build").envs([linker]).succeed();
    assert_eq!(consumer.run("debug/portable"), "");
    consumer
        .cargo("check --target aarch64-apple-darwin --target x86_64-pc-windows-msvc")
        .envs([linker])
        .succeed();

    consumer.cargo("build --no-default-features").envs([linker]).succeed();
    assert!(consumer.run("debug/portable").contains("without the feature `eh-frame`"));
    for (flags, expected) in [("tree", true), ("tree --no-default-features", false)] {
        let tree = consumer.cargo(flags).succeed();
        assert_eq!(["gimli", "crossbeam"].map(|name| tree.contains(name)), [expected; 2], "{tree}");
    }
}

/// rustup's musl target comes with a standard library and an unwinder. Here both are built from source.
#[test]
fn static_musl_programs_in_rust_and_c_log() {
    let consumer = Consumer::new("rust-cross");
    let (scratch, unwinder) = (&consumer.scratch, tool("musl-unwinder"));
    let flags = format!(
        "-Clink-self-contained=no -Clinker=musl-gcc -Crelocation-model=static -L{}",
        unwinder.display()
    );
    let mut build =
        consumer.cargo("build -Zbuild-std --target x86_64-unknown-linux-musl -p portable -p jitperf-capi");
    build.env("RUSTC_BOOTSTRAP", "1").env("RUSTFLAGS", flags);
    build.env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "gcc").succeed();
    let built = consumer.target().join("x86_64-unknown-linux-musl/debug");
    assert_eq!(consumer.run("x86_64-unknown-linux-musl/debug/portable"), "");

    scratch.command(project("capi/install")).arg("prefix").arg(&built).succeed();
    let mut link = scratch.command("musl-gcc");
    link.args(["-static", "-DJITPERF_LINK", "-Iprefix/include"]).arg(project("tests/programs/capi.c"));
    link.arg("prefix/lib/libjitperf.a").arg(unwinder.join("libunwind.a")).succeed();
    fs::create_dir(scratch.path("chosen")).unwrap();
    assert!(names(&scratch.command("./a.out").succeed()).contains(&"interpreted".into()));

    for program in [built.join("portable"), scratch.path("a.out")] {
        let headers = scratch.command("readelf").args(["-ldsW"]).arg(program).succeed();
        assert!(headers.contains("__init_tls") && !headers.contains("INTERP") && !headers.contains("NEEDED"));
    }
}
