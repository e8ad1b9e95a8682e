#![no_main]

use jitperf_positions::{DartLog, LineBuffer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut log = DartLog::default();
    log.named(b"*::_f", 0x1000, 0x100);
    LineBuffer::default().push(bytes, |line| log.read(line).iter().for_each(|code| code.with(|_| {})));
});
