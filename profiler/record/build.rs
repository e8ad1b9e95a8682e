//! Builds the preload library for the executable to carry. Stable cargo cannot give one package another's
//! shared library, so this runs a cargo of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets this for build scripts")
}

fn main() {
    let output = PathBuf::from(variable("OUT_DIR"));
    // The library needs glibc, and a loader.
    let library = if variable("CARGO_CFG_TARGET_ENV") == "gnu" {
        // OUT_DIR differs with each choice of features. The folder above serves them all.
        build(&output.join("../../jitperf-shim-carried"))
    } else {
        println!("cargo::rerun-if-changed=build.rs");
        fs::write(output.join("none"), "").expect("OUT_DIR can be written");
        output.join("none")
    };
    println!("cargo::rustc-env=JITPERF_CARRIED_SHIM={}", library.display());
}

fn build(directory: &Path) -> PathBuf {
    let (root, target) = (Path::new(&variable("CARGO_MANIFEST_DIR")).join("../.."), variable("TARGET"));
    let manifest = root.join("shim/Cargo.toml");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--release", "--target", &target, "--manifest-path"]).arg(&manifest);
    // The cargo that runs this script holds the lock of its own directories.
    cargo.env("CARGO_TARGET_DIR", directory).env("CARGO_BUILD_BUILD_DIR", directory);
    // Clippy sets the first. A static executable still carries a shared library.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env(
        "CARGO_ENCODED_RUSTFLAGS",
        variable("CARGO_ENCODED_RUSTFLAGS").replace("+crt-static", "-crt-static"),
    );
    assert!(cargo.status().expect("cargo starts").success(), "the preload library did not build");

    let library = directory.join(target).join("release/libjitperf_preload.so");
    let rule = fs::read_to_string(library.with_extension("d")).expect("cargo lists the sources");
    let sources = rule.split_once(": ").expect("a rule for make").1.trim().replace("\\ ", "\0");
    let sources = sources.split(' ').map(|source| PathBuf::from(source.replace('\0', " ")));
    for source in sources.chain([manifest, root.join("Cargo.toml"), root.join("Cargo.lock")]) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    library
}
