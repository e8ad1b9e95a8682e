//! The examples of each release, as they were, against today's code. `archive.rs` and `second_release.rs` open their files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Chain, Run, Scratch, built, project};

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];

fn examples(release: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .command("tar")
        .arg("xmf")
        .arg(project(&format!("tests/fixtures/{release}/examples.tar.gz")))
        .succeed();
    scratch
}

/// Runs cargo on the Rust examples, with today's agent. Returns them, and the folder of what it has built.
fn cargo_on_examples(release: &str, arguments: &str) -> (Scratch, PathBuf) {
    let (scratch, agent) = (examples(release), project("agent"));
    let manifest = format!(
        r#"profile.dev = {{ debug = false, incremental = false }}
        [workspace]
        resolver = "3"
        members = ["examples/cranelift", "examples/vm", "manual"]
        package = {{ version = "{release}", edition = "2024", rust-version = "1.95", license = "MIT" }}
        dependencies = {{ jitperf-agent.path = {agent:?}, libc = "0.2" }}
        lints = {{}}"#
    );
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::create_dir_all(scratch.path("manual/src")).unwrap();
    let dependencies = "dependencies = { jitperf-agent.workspace = true, libc.workspace = true }";
    let manifest = format!("package = {{ name = 'manual', edition = '2024' }}\n{dependencies}");
    fs::write(scratch.path("manual/Cargo.toml"), manifest).unwrap();
    fs::write(scratch.path("manual/src/lib.rs"), r#"#![doc = include_str!("../../docs/rust.md")]"#).unwrap();
    fs::copy(project("Cargo.lock"), scratch.path("Cargo.lock")).unwrap();
    let target = built("..").join("released-examples");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split(' ')).current_dir(scratch.root()).env("CARGO_TARGET_DIR", &target).succeed();
    (scratch, target)
}

#[test]
fn the_cranelift_example_compiles() {
    jitperf_tests::needs_cranelift();
    for release in RELEASES {
        cargo_on_examples(release, "check --offline -p example-cranelift");
    }
}

#[test]
fn the_rust_and_the_c_in_the_second_releases_manual_compile() {
    let (scratch, _) = cargo_on_examples("0.2.0", "test --offline --doc -p manual");
    let page = fs::read_to_string(scratch.path("docs/c.md")).unwrap();
    let blocks: String = page.split("```c\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    fs::write(scratch.path("manual.c"), blocks).unwrap();
    scratch
        .command("gcc")
        .args(["-Wall", "-Werror", "-c", "manual.c", "-I"])
        .arg(project("capi/include"))
        .succeed();
}

#[test]
fn the_rust_vm_compiles_and_has_whole_stacks() {
    for release in RELEASES {
        let (scratch, target) = cargo_on_examples(release, "build --offline -p example-vm");
        scratch
            .jitperf(&["record", "--"])
            .arg(target.join("debug/example-vm"))
            .args(["--rounds", "200"])
            .succeed();
        let chain = Chain::new(&["toy::mix", "toy::block", "toy::checksum"]);
        chain.score(&scratch.stacks("perf.data")).require(100.0, release);
    }
}

#[test]
fn the_c_example_has_whole_stacks_with_either_header_and_any_library() {
    for scratch in RELEASES.map(examples) {
        for headers in [scratch.path("capi/include"), project("capi/include")] {
            for library in [None, Some(built("libjitperf.so")), Some(built("libjitperf.a"))] {
                let mut gcc = scratch.command("gcc");
                gcc.args("-O2 -Wall -Werror -o vm examples/c/vm.c -I".split(' ')).arg(&headers);
                gcc.args(library.iter().flat_map(|library| ["-DJITPERF_LINK".as_ref(), library.as_os_str()]));
                gcc.args(["-lpthread", "-ldl", "-lm"]).succeed();
                scratch.jitperf(&["record", "--", "./vm", "0.2"]).succeed();
                let chain = Chain::workload().called_by(&["main"]);
                chain.score(&scratch.stacks("perf.data")).require(100.0, (&headers, library));
            }
        }
    }
}
