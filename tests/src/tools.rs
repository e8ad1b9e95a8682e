//! Finds what the tests run, and says what is missing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn existing(path: PathBuf, remedy: &str) -> PathBuf {
    assert!(path.exists(), "{} is missing: {remedy}", path.display());
    path
}

/// A file of the project, such as `tests/workloads/chain.py`.
pub fn project(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the project");
    existing(root.join(path), "it should be in the repository")
}

/// Something that `cargo build --release` makes, such as `jitperf` or `libjitperf.so`.
pub fn built(name: &str) -> PathBuf {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| project("target"), PathBuf::from);
    existing(target.join("release").join(name), "run scripts/test, which builds it first")
}

/// Something that `scripts/install-tools` installs, such as `dart-sdk/bin/dart`.
pub fn tool(path: &str) -> PathBuf {
    let default = || env::home_dir().expect("HOME is set").join(".cache/jitperf-tools");
    let tools = env::var_os("JITPERF_TOOLS").map_or_else(default, PathBuf::from);
    if is_bare() {
        fail_for_lack_of(path.split('/').find(|name| !name.is_empty()).unwrap_or("runtimes"));
    }
    existing(tools.join(path), "run scripts/install-tools")
}

/// Whether to act as on a machine with only Rust and a C compiler, so that `scripts/test` is the same everywhere.
fn is_bare() -> bool {
    env::var_os("JITPERF_BARE").is_some()
}

/// `scripts/test` knows this message, and counts the test as left out.
#[track_caller]
fn fail_for_lack_of(what: &str) -> ! {
    panic!("{what} is missing: run scripts/install-tools");
}

pub(crate) fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|own| own.uid() == 0)
}

/// Ends a test that cannot work for an ordinary user.
#[track_caller]
pub fn needs_root() {
    if is_bare() || !is_root() {
        fail_for_lack_of("root");
    }
}

/// On a bare machine, ends a test that needs Cranelift, whose build takes longer than all the other tests.
#[track_caller]
pub fn needs_cranelift() {
    if is_bare() {
        fail_for_lack_of("Cranelift");
    }
}

/// On a bare machine, ends a test whose command names a program that is not there, even deep in a script.
#[track_caller]
pub fn require_programs_of(command: &Command) {
    if !is_bare() {
        return;
    }
    let can_sample = env::var_os("JITPERF_CANNOT_SAMPLE").is_none();
    let texts =
        [command.get_program()].into_iter().chain(command.get_args()).filter_map(|text| text.to_str());
    for word in texts.flat_map(|text| text.split([' ', '\n', ';', '(', '/'])) {
        if is_absent_on_a_bare_machine(word) {
            fail_for_lack_of(word);
        }
        if !can_sample && ["record", "top"].contains(&word) {
            fail_for_lack_of("perf_event_open");
        }
    }
}

fn is_absent_on_a_bare_machine(program: &str) -> bool {
    /// `unshare` stands for user namespaces, which many systems forbid.
    const NAMES: &str = "bwrap chromium clang cmake curl dpkg g++ gdb git go i686-linux-gnu-gcc java javac jcmd lldb lli lua5.4 \
        musl-gcc node openssl perf pgrep php pkg-config pkill python3 ruby runsc strace tmux unshare zstd";
    const PREFIXES: [&str; 5] = ["llvm-", "eu-", "aarch64-", "qemu-", "hotspot"];
    NAMES.split_whitespace().any(|name| name == program)
        || PREFIXES.iter().any(|prefix| program.starts_with(prefix))
}

/// A path in the corpus of other projects' files. Tests that need it are `#[ignore]`d and have `corpus` in
/// their names; `scripts/test` runs them when `JITPERF_CORPUS` is set.
pub fn corpus(path: &str) -> PathBuf {
    let root = env::var_os("JITPERF_CORPUS").expect("JITPERF_CORPUS names the corpus folder");
    existing(Path::new(&root).join(path), "JITPERF_CORPUS names another folder")
}
