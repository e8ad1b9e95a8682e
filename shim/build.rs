//! Sets how `libjitperf_preload.so` is linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A JVM that has loaded the library keeps pointers into it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // The loader need not search every library for symbols that are in this one.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");
    // A missing symbol would keep every program from starting.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,defs");
}
