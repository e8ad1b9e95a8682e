//! Sets how `libjitperf.so` is linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The header keeps a pointer into the library, and the background thread runs its code.
    println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
}
