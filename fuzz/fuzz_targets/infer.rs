//! Derives rules from the input, alone and beside a producer's. They must lie within the code, and cover all
//! that the producer's do.
#![no_main]

use jitperf_cfi::{Cpu, Rules, Unwind};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, code)) = bytes.split_first() else { return };
    let cpu = [Cpu::X86_64, Cpu::I686, Cpu::Aarch64][usize::from(choice % 3)];
    let unwind = [Unwind::None, Unwind::Leaf, Unwind::FramePointer][usize::from(choice / 3 % 3)];
    let address = if choice < 0x80 { 0x1000 } else { u64::MAX - 15 };
    let producer = Rules::new(cpu, &unwind, code, address).unwrap_or_default();
    let rules = jitperf_infer::analyse(cpu, code, address, Some(&producer)).rules;
    assert!(rules.rows().iter().all(|(range, _)| range.end as usize <= code.len()));
    assert!((0..code.len() as u32).all(|offset| rules.at(offset).is_some() || producer.at(offset).is_none()));
});
