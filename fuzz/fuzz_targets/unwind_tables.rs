//! Takes the input as an `.eh_frame`, and as code with a frame pointer. Whatever rules come of it must come
//! back unchanged from our own encoding.
#![no_main]

use jitperf_cfi::eh_frame::{Pointers, Program, Table, Writer};
use jitperf_cfi::{Cpu, Rules, Unwind};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for cpu in [Cpu::X86_64, Cpu::I686, Cpu::Aarch64] {
        let (table, mut first) = (Table::new(bytes, 0x1000), None);
        _ = table.fdes(cpu, |fde| _ = first.get_or_insert(fde.code.start));
        for unwind in [Unwind::Table(table), Unwind::FramePointer] {
            if let Ok(rules) = Rules::new(cpu, &unwind, bytes, first.unwrap_or(0)) {
                check_round_trip(cpu, &rules, bytes);
            }
        }
    }
});

fn check_round_trip(cpu: Cpu, rules: &Rules, code: &[u8]) {
    let (mut instructions, mut table) = (Vec::new(), Vec::new());
    let mut program = Program::new(cpu, &mut instructions);
    rules.rows().iter().for_each(|(range, frame)| program.row(range.clone(), frame));
    program.finish(code.len() as u32);
    let mut writer = Writer::new(&mut table, cpu, 0x1000, Pointers::Relative, false);
    writer.fde(0x2000, code.len() as u32, &instructions);
    writer.finish();
    let again = Rules::new(cpu, &Unwind::Table(Table::new(&table, 0x1000)), code, 0x2000);
    assert_eq!(&again.unwrap_or_default(), rules);
}
