//! Takes the input as a JIT's object file, and reads the source of each of its functions.
#![no_main]

use jitperf_object::{Elf, Image, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(elf) = Elf::parse(bytes) else { return };
    let image = Image::with_addresses(elf);
    assert!(image.relocated(".eh_frame").len() <= bytes.len());
    let source = Source::of(&image);
    for (code, _) in image.functions() {
        let function = source.within(code);
        assert!(function.inlines.is_empty() || (source.is_whole() && !function.lines.is_empty()));
    }
});
