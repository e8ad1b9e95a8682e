//! Rust's default linker puts code at another address than its place in the file. Stock perf with libdw takes the two
//! to be equal, and would end every stack at the VM's first native frame.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,-z,separate-code");
}
