//! Shows that the analysis takes linear time, also on code that is made to be hard. Prints a Markdown table.
//!
//! `cargo bench -p jitperf-infer`

use std::hint::black_box;
use std::time::Instant;

use jitperf_cfi::Cpu;
use jitperf_infer::{MAX_CODE_SIZE, analyse};

const PROLOGUE: &[u8] = b"\x53\x48\x83\xec\x10"; // push rbx; sub rsp, 16

/// What is repeated after the prologue.
const PATTERNS: [(&str, &[u8]); 7] = [
    ("Arithmetic", b"\x48\x01\xd8\x48\x89\xc1"),
    ("Calls", b"\xff\xd0"),
    ("Pushes and pops", b"\x50\x58"),
    ("Returns", b"\xc3"),
    ("Loops that push", b"\x50\x74\xfa"),
    ("Calls in loops that shift registers", b"\x48\x89\xd9\x4c\x89\xe3\xff\xd0\x74\xec"),
    ("Entries into one long path", b"\x74\x01\xcc\xeb\x01\x50"),
];

fn main() {
    let sizes = [MAX_CODE_SIZE / 64, MAX_CODE_SIZE / 8, MAX_CODE_SIZE];
    let [small, middle, large] = sizes.map(|size| size >> 10);
    println!(
        "| Code, in ns a byte | {small} KiB | {middle} KiB | {large} KiB |\n| --- | ---: | ---: | ---: |"
    );
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = Vec::from_iter((0..MAX_CODE_SIZE).map(|_| rng.u8(..)));
    for (name, pattern) in PATTERNS.into_iter().chain([("Random bytes", &*noise)]) {
        let [small, middle, large] = sizes.map(|size| {
            let code = Vec::from_iter(PROLOGUE.iter().chain(pattern.iter().cycle()).take(size).copied());
            let clock = Instant::now();
            black_box(analyse(Cpu::X86_64, &code, 0x1000, None));
            clock.elapsed().as_nanos() / size as u128
        });
        println!("| {name} | {small} | {middle} | {large} |");
    }
}
