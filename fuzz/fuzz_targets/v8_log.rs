#![no_main]

use jitperf_positions::{LineBuffer, V8Log};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut log = V8Log::default();
    LineBuffer::default().push(bytes, |line| log.read(line, &(), &mut |_| {}));
});
