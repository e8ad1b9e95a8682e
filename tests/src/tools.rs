use std::env;
use std::path::{Path, PathBuf};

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
    existing(tools.join(path), "run scripts/install-tools")
}

/// A path in the corpus of other projects' files. Tests that need it are `#[ignore]`d and have `corpus` in
/// their names; `scripts/test` runs them when `JITPERF_CORPUS` is set.
pub fn corpus(path: &str) -> PathBuf {
    let root = env::var_os("JITPERF_CORPUS").expect("JITPERF_CORPUS names the corpus folder");
    existing(Path::new(&root).join(path), "JITPERF_CORPUS names another folder")
}
