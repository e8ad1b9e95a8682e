//! The examples of release 0.1.0, as they were, against today's code. `archive.rs` opens its files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Chain, Run, Scratch, built, project};

fn examples() -> Scratch {
    let scratch = Scratch::new();
    scratch.command("tar").arg("xf").arg(project("tests/fixtures/0.1.0/examples.tar.gz")).succeed();
    scratch
}

/// Runs cargo on the Rust examples, with today's agent. Returns them, and the folder of what it has built.
fn cargo_on_examples(arguments: &str) -> (Scratch, PathBuf) {
    let (scratch, agent) = (examples(), project("agent"));
    let manifest = format!(
        r#"profile.dev = {{ debug = false, incremental = false }}
        [workspace]
        resolver = "3"
        members = ["examples/cranelift", "examples/vm"]
        package = {{ version = "0.1.0", edition = "2024", rust-version = "1.95", license = "MIT" }}
        dependencies = {{ jitperf-agent.path = {agent:?}, libc = "0.2" }}
        lints = {{}}"#
    );
    fs::write(scratch.path("Cargo.toml"), manifest).unwrap();
    fs::copy(project("Cargo.lock"), scratch.path("Cargo.lock")).unwrap();
    let target = built("..").join("first-release");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split(' ')).current_dir(scratch.root()).env("CARGO_TARGET_DIR", &target).succeed();
    (scratch, target)
}

#[test]
fn the_cranelift_example_compiles() {
    jitperf_tests::needs_cranelift();
    cargo_on_examples("check --offline -p example-cranelift");
}

#[test]
fn the_rust_vm_compiles_and_has_whole_stacks() {
    let (scratch, target) = cargo_on_examples("build --offline -p example-vm");
    scratch
        .jitperf(&["record", "--"])
        .arg(target.join("debug/example-vm"))
        .args(["--rounds", "200"])
        .succeed();
    let chain = Chain::new(&["toy::mix", "toy::block", "toy::checksum"]);
    chain.score(&scratch.stacks("perf.data")).require(100.0, "0.1.0");
}

#[test]
fn the_c_example_has_whole_stacks_with_either_header_and_any_library() {
    let scratch = examples();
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
