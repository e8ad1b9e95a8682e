//! Seeded properties of the encoder, and the errors that bad descriptions get.

use fastrand::Rng;
use jitperf_cfi::Step::*;
use jitperf_cfi::eh_frame::{Pointers, Program, Table, Writer};
use jitperf_cfi::x86_64::{RAX, RBP, RBX, RSP};
use jitperf_cfi::{Cfa, Cpu, Error, Frame, Register, Rules, Saved, Unwind};

fn random_frame(rng: &mut Rng, cpu: Cpu) -> Frame {
    let register = |rng: &mut Rng| Register(rng.u16(..=cpu.return_address().0));
    let offset = |rng: &mut Rng| rng.i32(..) >> rng.u32(..32);
    let mut frame = Frame::entry(cpu);
    frame.signed = cpu == Cpu::Aarch64 && rng.bool();
    frame.switched = rng.bool();
    frame.cfa = match rng.bool() {
        true => Cfa::Offset(register(rng), offset(rng)),
        false => Cfa::Indirect(register(rng), offset(rng), offset(rng)),
    };
    for _ in 0..rng.u8(..6) {
        let saved = match rng.u8(..5) {
            0 => Saved::Unchanged,
            1 => Saved::Lost,
            2 => Saved::AtCfa(offset(rng)),
            3 => Saved::AtRegister(register(rng), offset(rng)),
            _ => Saved::InRegister(register(rng)),
        };
        frame.set(register(rng), saved);
    }
    frame.with(cpu.stack_pointer(), Saved::Unchanged)
}

#[test]
fn gimli_reads_back_any_rules_and_damage_causes_no_panic() {
    let mut rng = Rng::with_seed(1);
    let code = vec![0; 1 << 20];
    for _ in 0..3000 {
        let cpu = rng.choice([Cpu::X86_64, Cpu::I686, Cpu::Aarch64]).unwrap();
        let (big_endian, pointers) =
            (rng.bool(), rng.choice([Pointers::Absolute, Pointers::Relative]).unwrap());
        let (mut rules, mut end) = (Rules::default(), 0);
        for _ in 0..rng.u8(1..7) {
            let start = end + rng.u32(..2);
            end = start + 1 + (rng.u32(..1 << 17) >> rng.u32(..17));
            rules.push(start..end, &random_frame(&mut rng, cpu));
        }
        let (mut instructions, mut bytes) = (Vec::new(), Vec::new());
        let mut program = Program::new(cpu, &mut instructions).big_endian(big_endian);
        rules.rows().iter().for_each(|(range, frame)| program.row(range.clone(), frame));
        program.finish(code.len() as u32);
        let mut writer = Writer::new(&mut bytes, cpu, 0x1000, pointers, big_endian);
        writer.fde(0x4000_0000, code.len() as u32, &instructions);
        writer.finish();

        let read = |bytes: &[u8]| {
            let table = Table::new(bytes, 0x1000).big_endian(big_endian);
            Rules::new(cpu, &Unwind::Table(table), &code, 0x4000_0000)
        };
        assert_eq!(read(&bytes), Ok(rules));
        let damaged = rng.usize(..bytes.len());
        bytes[damaged] = rng.u8(..);
        _ = read(&bytes);
    }
}

#[test]
fn a_bad_step_is_named_by_its_offset() {
    let cases: [(&[_], _); 9] = [
        (&[(2, Push(RBX)), (1, Pop(RBX))], "larger offset"),
        (&[(9, Push(RBX))], "beyond the end"),
        (&[(1, Alloc(8)), (2, Free(16))], "frees more"),
        (&[(3, SetFramePointer(0))], "before the caller's is saved"),
        (&[(1, Push(RSP))], "cannot save"),
        (&[(1, Push(RBP)), (4, Recall)], "never remembered"),
        (&[(1, SwitchBack)], "has not been switched"),
        (&[(1, SwitchStack(RSP))], "cannot save"),
        (&[(1, SwitchStack(RBX)), (2, SetFrameBase(RBP, 0))], "on another stack"),
    ];
    for (steps, expected) in cases {
        let error = Rules::new(Cpu::X86_64, &Unwind::Steps(steps), &[0; 8], 0).unwrap_err();
        let last = steps.last().unwrap().0;
        assert!(
            matches!(error, Error::Step { offset, problem } if offset == last && problem.contains(expected))
        );
    }
}

#[test]
fn code_without_a_prologue_runs_in_its_callers_frame() {
    for cpu in [Cpu::X86_64, Cpu::I686, Cpu::Aarch64] {
        let rules = Rules::new(cpu, &Unwind::FramePointer, &[0x90; 8], 0).unwrap();
        assert_eq!(rules.rows(), [(0..8, Frame::with_frame_pointer(cpu))]);
    }
}

#[test]
fn a_switched_frame_follows_the_old_stack_pointer_wherever_it_is_kept() {
    let steps = [
        (1, Push(RBP)),
        (2, SwitchStack(RAX)),
        (3, SwitchStackStored(RSP, 0)),
        (4, Push(RBX)),
        (5, Alloc(32)),
        (6, Free(32)),
        (6, Pop(RBX)),
        (7, SwitchBack),
    ];
    let rules = Rules::new(Cpu::X86_64, &Unwind::Steps(&steps), &[0; 8], 0).unwrap();
    let frames = (1..8).map(|offset| rules.at(offset).unwrap());
    assert_eq!(
        frames.map(|frame| (frame.switched, frame.cfa, frame.get(RBX))).collect::<Vec<_>>(),
        [
            (false, Cfa::Offset(RSP, 16), Saved::Unchanged),
            (true, Cfa::Offset(RAX, 16), Saved::Unchanged),
            (true, Cfa::Indirect(RSP, 0, 16), Saved::Unchanged),
            (true, Cfa::Indirect(RSP, 8, 16), Saved::AtRegister(RSP, 0)),
            (true, Cfa::Indirect(RSP, 40, 16), Saved::AtRegister(RSP, 32)),
            (true, Cfa::Indirect(RSP, 0, 16), Saved::Unchanged),
            (false, Cfa::Offset(RSP, 16), Saved::Unchanged),
        ]
    );
}
