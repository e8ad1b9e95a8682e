//! Each way to describe a function gives, at every instruction, the rules that the GNU assembler makes from
//! `.cfi` directives. readelf interprets both tables.

mod binutils;

use binutils::{CODE_ADDRESS, Elf, assert_same_rows};
use jitperf_cfi::Step::{self, *};
use jitperf_cfi::aarch64::{FP, LR, x};
use jitperf_cfi::eh_frame::{Pointers, Table};
use jitperf_cfi::i686::{EBP, EBX, ESI};
use jitperf_cfi::x86_64::{R12, RAX, RBP, RBX};
use jitperf_cfi::{Cpu, Error, Frame, Rules, Unwind};

/// An instruction, the `.cfi_` directives that follow it, and its steps.
type Line = (&'static str, &'static str, &'static [Step]);

/// Checks the steps, the assembler's own table, and each of `also`.
#[track_caller]
fn check(cpu: Cpu, also: &[Unwind<'_>], lines: &[Line]) {
    let mut source = String::from(if cpu == Cpu::Aarch64 { "" } else { ".intel_syntax noprefix\n" });
    source += "start: .cfi_startproc\n";
    for (instruction, directives, _) in lines {
        source += &format!("{instruction}\n1: .data; .long 1b - start; .text\n");
        source.extend(directives.split_terminator(';').map(|one| format!(".cfi_{}\n", one.trim())));
    }
    let theirs = Elf::link(cpu, &(source + ".cfi_endproc"));
    let (code, (table, table_address)) = (theirs.section(".text").0, theirs.section(".eh_frame"));
    let ends: Vec<_> =
        theirs.section(".data").0.chunks(4).map(|end| u32::from_le_bytes(end.try_into().unwrap())).collect();
    let steps: Vec<_> = lines
        .iter()
        .zip(&ends)
        .flat_map(|(line, &end)| line.2.iter().map(move |&step| (end, step)))
        .collect();

    let table = Unwind::Table(Table::new(&table, table_address));
    for unwind in [Unwind::Steps(&steps), table].iter().chain(also) {
        println!("{unwind:?}");
        let rules = Rules::new(cpu, unwind, &code, CODE_ADDRESS).unwrap();
        let ours = Elf::with_rules(cpu, &rules, CODE_ADDRESS, code.len(), Pointers::Relative);
        let starts = [0].iter().chain(&ends[..ends.len() - 1]);
        assert_same_rows(&ours, &theirs, starts.map(|&start| CODE_ADDRESS + u64::from(start)));
        // readelf's rows leave out whether the return address is signed.
        let signing =
            |rules: &Rules| Vec::from_iter(ends.iter().map(|end| rules.at(end - 1).unwrap().signed));
        assert_eq!(signing(&rules), signing(&Rules::new(cpu, &table, &code, CODE_ADDRESS).unwrap()));
        let toggles = |elf: &Elf| elf.run("readelf --debug-dump=frames elf").contains("negate_ra_state");
        assert_eq!(toggles(&ours), toggles(&theirs));
    }
}

#[test]
fn leaves() {
    for cpu in [Cpu::X86_64, Cpu::I686, Cpu::Aarch64] {
        check(cpu, &[Unwind::Leaf], &[("nop", "", &[]), ("ret", "", &[])]);
    }
}

#[test]
fn x86_64_frame_pointer() {
    let lines: &[Line] = &[
        ("endbr64", "", &[]),
        ("push rbp", "def_cfa_offset 16; offset rbp, -16", &[Push(RBP)]),
        ("mov rbp, rsp", "def_cfa_register rbp", &[SetFramePointer(0)]),
        ("mov eax, 0xc35d", "", &[]),
        ("jz 2f", "remember_state", &[Remember]),
        ("pop rbp", "def_cfa rsp, 8; restore rbp", &[Pop(RBP)]),
        ("ret", "restore_state", &[Recall]),
        ("2: sub rsp, rax", "", &[]),
        ("leave", "def_cfa rsp, 8; restore rbp", &[Pop(RBP)]),
        ("ret 16", "", &[]),
    ];
    check(Cpu::X86_64, &[Unwind::FramePointer], lines);
}

#[test]
fn i686_frame_pointer() {
    let lines: &[Line] = &[
        ("push ebp", "def_cfa_offset 8; offset ebp, -8", &[Push(EBP)]),
        (".byte 0x8b, 0xec", "def_cfa_register ebp", &[SetFramePointer(0)]),
        ("and esp, -16", "", &[]),
        ("mov esp, ebp", "remember_state", &[Remember, ResetStack(0)]),
        ("pop ebp", "def_cfa esp, 4; restore ebp", &[Pop(EBP)]),
        ("ret 8", "restore_state", &[Recall]),
        ("leave", "def_cfa esp, 4; restore ebp", &[Pop(EBP)]),
        ("ret", "", &[]),
    ];
    check(Cpu::I686, &[Unwind::FramePointer], lines);
}

#[test]
fn aarch64_frame_record_at_the_bottom_with_signing() {
    let lines: &[Line] = &[
        ("paciasp", "negate_ra_state", &[ToggleSigning]),
        (
            "stp x29, x30, [sp, #-48]!",
            "def_cfa_offset 48; offset 29, -48; offset 30, -40",
            &[Alloc(48), Save(FP, 0), Save(LR, 8)],
        ),
        ("mov x29, sp", "def_cfa_register 29", &[SetFramePointer(0)]),
        ("stp d8, d9, [sp, #-16]!", "", &[]),
        ("ldp d8, d9, [sp], #16", "remember_state", &[Remember]),
        (
            "ldp x29, x30, [sp], #48",
            "def_cfa sp, 0; restore 29; restore 30",
            &[Restore(FP), Restore(LR), Free(48)],
        ),
        ("autiasp", "negate_ra_state", &[ToggleSigning]),
        ("br x16", "restore_state", &[Recall]),
        ("brk #0", "", &[]),
    ];
    check(Cpu::Aarch64, &[Unwind::FramePointer], lines);
}

#[test]
fn aarch64_frame_record_at_the_top() {
    let lines: &[Line] = &[
        ("sub sp, sp, #64", "def_cfa_offset 64", &[Alloc(64)]),
        ("stp x29, x30, [sp, #48]", "offset 29, -16; offset 30, -8", &[Save(FP, 48), Save(LR, 56)]),
        ("add x29, sp, #48", "def_cfa 29, 16", &[SetFramePointer(48)]),
        ("sub sp, sp, x0", "", &[]),
        ("sub sp, x29, #48", "", &[ResetStack(48)]),
        ("ldp x29, x30, [sp, #48]", "def_cfa sp, 64; restore 29; restore 30", &[Restore(FP), Restore(LR)]),
        ("add sp, sp, #64", "def_cfa_offset 0", &[Free(64)]),
        ("ret", "", &[]),
    ];
    check(Cpu::Aarch64, &[Unwind::FramePointer], lines);
}

#[test]
fn x86_64_steps() {
    let lines: &[Line] = &[
        ("push rbx", "def_cfa_offset 16; offset rbx, -16", &[Push(RBX)]),
        ("push rbp", "def_cfa_offset 24; offset rbp, -24", &[Push(RBP)]),
        ("sub rsp, 70000", "def_cfa_offset 70024", &[Alloc(70000)]),
        ("mov [rsp + 8], r12", "offset r12, -70016", &[Save(R12, 8)]),
        (".skip 100, 0x90", "", &[]),
        ("push rbx", "adjust_cfa_offset 8", &[Push(RBX)]),
        (".skip 300, 0x90", "", &[]),
        ("pop rax", "adjust_cfa_offset -8", &[Pop(RAX)]),
        (".skip 70000, 0x90", "", &[]),
        ("mov r12, [rsp + 8]", "restore r12", &[Restore(R12)]),
        ("add rsp, 70000", "def_cfa_offset 24", &[Free(70000)]),
        ("pop rbp", "def_cfa_offset 16; restore rbp", &[Pop(RBP)]),
        ("pop rbx", "def_cfa_offset 8; restore rbx", &[Pop(RBX)]),
        ("ret", "", &[]),
    ];
    check(Cpu::X86_64, &[], lines);
}

#[test]
fn i686_steps() {
    let lines: &[Line] = &[
        ("push esi", "def_cfa_offset 8; offset esi, -8", &[Push(ESI)]),
        ("push ebx", "def_cfa_offset 12; offset ebx, -12", &[Push(EBX)]),
        ("push 1", "def_cfa_offset 16", &[Alloc(4)]),
        ("call eax", "def_cfa_offset 12", &[Free(4)]),
        ("pop ebx", "def_cfa_offset 8; restore ebx", &[Pop(EBX)]),
        ("pop esi", "def_cfa_offset 4; restore esi", &[Pop(ESI)]),
        ("ret", "", &[]),
    ];
    check(Cpu::I686, &[], lines);
}

#[test]
fn aarch64_steps() {
    const X19: jitperf_cfi::Register = x(19);
    let lines: &[Line] = &[
        ("str x30, [sp, #-16]!", "def_cfa_offset 16; offset 30, -16", &[Push(LR)]),
        ("str x19, [sp, #8]", "offset 19, -8", &[Save(X19, 8)]),
        ("blr x0", "", &[]),
        ("ldr x19, [sp, #8]", "restore 19", &[Restore(X19)]),
        ("ldr x30, [sp], #16", "def_cfa_offset 0; restore 30", &[Pop(LR)]),
        ("ret", "", &[]),
    ];
    check(Cpu::Aarch64, &[], lines);
}

const TABLE_ADDRESS: u64 = 0x48_0000;

/// A table of five FDEs, in no order, for functions of 16 bytes. Function `n` takes `16 * (n + 1)` bytes of
/// stack at its offset 4.
fn five_fdes(cpu: Cpu, encoding: u8, directive: &str) -> String {
    let (return_address, stack_pointer) = (cpu.return_address().0, cpu.stack_pointer().0);
    let mut table = format!(
        "cie: .long 2f - 1f\n1: .long 0\n.byte 1\n.asciz \"zR\"\n\
         .byte 1, 0x7c, {return_address}, 1, {encoding}\n\
         .byte 0x0c, {stack_pointer}, 8, 0x80 + {return_address}, 2\n2:\n"
    );
    let base = if encoding & 0x10 == 0 { String::new() } else { format!("- {TABLE_ADDRESS} - (. - cie)") };
    for number in [3, 0, 4, 1, 2] {
        let (address, depth) = (CODE_ADDRESS + 16 * number, 16 * (number + 1));
        table += &format!(
            ".long 2f - 1f\n1: .long 1b - cie\n{directive} {address} {base}\n{directive} 16\n\
             .byte 0, 0x44, 0x0e, {depth}\n2:\n"
        );
    }
    table + ".long 0"
}

#[test]
fn the_fde_that_covers_the_code_is_picked_in_each_pointer_encoding() {
    for cpu in [Cpu::X86_64, Cpu::I686, Cpu::Aarch64] {
        let word = if cpu.word_size() == 8 { ".quad" } else { ".long" };
        let sizes = [(0x00, word), (0x03, ".long"), (0x0b, ".long"), (0x04, ".quad"), (0x0c, ".quad")];
        let relative = [(0x10, word), (0x1b, ".long"), (0x1c, ".quad")];
        for (encoding, directive) in sizes.into_iter().chain(relative) {
            let theirs = Elf::with_table(cpu, &five_fdes(cpu, encoding, directive), TABLE_ADDRESS);
            let bytes = theirs.section(".eh_frame").0;
            let unwind = Unwind::Table(Table::new(&bytes, TABLE_ADDRESS));
            // One function, and all five as one piece of code.
            for (address, size) in [(CODE_ADDRESS + 16 * u64::from(encoding % 5), 16), (CODE_ADDRESS, 80)] {
                let rules = Rules::new(cpu, &unwind, &vec![0; size], address).unwrap();
                let ours = Elf::with_rules(cpu, &rules, address, size, Pointers::Absolute);
                assert_same_rows(&ours, &theirs, address..address + size as u64);
            }
            let address = CODE_ADDRESS + 80;
            assert_eq!(Rules::new(cpu, &unwind, &[0; 16], address), Err(Error::NotCovered { address }));
        }
    }
}

#[test]
fn a_table_is_read_where_it_lies_in_memory() {
    let cpu = Cpu::HOST.unwrap();
    let bytes = Elf::with_table(cpu, &five_fdes(cpu, 0x1b, ".long"), TABLE_ADDRESS).section(".eh_frame").0;
    let expected = Rules::new(cpu, &Unwind::Table(Table::new(&bytes, TABLE_ADDRESS)), &[0; 16], CODE_ADDRESS);
    let mut memory = vec![0; (TABLE_ADDRESS - CODE_ADDRESS) as usize];
    memory.extend(&bytes);
    let (code, table) = memory.split_at(memory.len() - bytes.len());
    // The second address is that of code which is mapped twice.
    for address in [code.as_ptr().addr() as u64, 0x1000] {
        assert_eq!(Rules::new(cpu, &Unwind::EhFrame(table), &code[..16], address), expected);
    }
    assert_eq!(expected.unwrap().rows().len(), 2);
}

#[test]
fn a_frame_base_a_stack_switch_and_an_outermost_frame() {
    let lines: &[Line] = &[
        ("push r12", "def_cfa_offset 16; offset r12, -16", &[Push(R12)]),
        ("sub rsp, 32", "def_cfa_offset 48", &[Alloc(32)]),
        ("lea r12, [rsp + 8]", "def_cfa r12, 40", &[SetFrameBase(R12, 8)]),
        ("mov rsp, rdi", "", &[SwitchStack(R12)]),
        ("lea rsp, [r12 - 8]", "", &[SwitchBack]),
        ("lea rsp, [r12 + 24]", "", &[]),
        ("pop r12", "def_cfa rsp, 8; restore r12", &[Pop(R12)]),
        ("mov rax, rsp", "", &[]),
        ("mov rsp, rdi", "def_cfa rax, 8", &[SwitchStack(RAX)]),
        ("mov rsp, rax", "def_cfa rsp, 8", &[SwitchBack]),
        ("mov rsp, rsi", "undefined rip", &[Outermost]),
        ("call rdx", "", &[]),
    ];
    check(Cpu::X86_64, &[], lines);
}

#[test]
fn a_table_without_epilogues_gets_its_returns() {
    let x86 =
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register rbp
        pop %rbp; ret; nop; leave; ret";
    let arm = "stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8
        mov x29, sp; .cfi_def_cfa_register 29; ldp x29, x30, [sp], #16; ret; nop";
    for (cpu, source, unframed) in
        [(Cpu::X86_64, x86, &[0..1, 5..6, 8..9][..]), (Cpu::Aarch64, arm, &[0..4, 12..16])]
    {
        let elf = Elf::link(cpu, &format!(".cfi_startproc; {source}; .cfi_endproc"));
        let (code, (table, address)) = (elf.section(".text").0, elf.section(".eh_frame"));
        let (mut found, mut end) = (Vec::new(), 0);
        let row = |range: std::ops::Range<u32>, frame: &Frame| {
            assert_eq!(std::mem::replace(&mut end, range.end), range.start);
            found.extend((*frame == Frame::entry(cpu)).then_some(range));
        };
        Unwind::Table(Table::new(&table, address)).rows_with_returns(cpu, &code, CODE_ADDRESS, row).unwrap();
        assert_eq!((&found[..], end), (unframed, code.len() as u32));
    }
}
