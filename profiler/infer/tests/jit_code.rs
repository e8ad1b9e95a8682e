//! The shapes that JITs give to their code, and what becomes of the rules that they supply.

mod assembly;

use assembly::{Assembly, check};
use jitperf_cfi::Cpu::{Aarch64, X86_64};
use jitperf_cfi::Step::*;
use jitperf_cfi::x86_64::RBX;
use jitperf_cfi::{Frame, Rules, Unwind};
use jitperf_infer::analyse;

#[test]
fn dart_enters_after_a_stub_and_sets_up_its_frame_late() {
    check(
        X86_64,
        "1: jmp [r14 + 0x250]   | sp+8
         cmp rax, [rbx + 0x17]
         jne 1b
         push rbp
         mov rbp, rsp           | sp+16 fp@-16
         mov r12, [r15 + 0x17]  | fp+16 fp@-16
         call [r12 + 7]
         mov rsp, rbp
         pop rbp
         ret                    | sp+8",
    );
}

#[test]
fn v8_drops_its_arguments_with_the_return_address_in_a_register() {
    check(
        X86_64,
        "push rbp                  | sp+8
         mov rbp, rsp              | sp+16 fp@-16
         push rax                  | fp+16 fp@-16
         call rcx
         jo 1f
         mov rsp, rbp
         pop rbp
         pop r10                   | sp+8
         lea rsp, [rsp + rcx * 8]  | sp+0 ra=r10
         push r10
         ret                       | sp+8
         1: call [r13 - 0x38]      | fp+16 fp@-16",
    );
}

#[test]
fn v8_has_an_out_of_line_prologue_and_epilogue() {
    check(
        X86_64,
        "mov ebx, 0x18          | sp+8
         call away
         push rax               | fp+16 fp@-16
         mov rax, [rbp - 8]
         call away
         jmp away",
    );
    check(
        X86_64,
        "mov r8, [rbp - 0x18]   | fp+16 fp@-16
         mov rsp, rbp
         pop rbp
         ret                    | sp+8",
    );
}

#[test]
fn v8s_bytecode_handlers_work_in_their_callers_frame() {
    check(
        X86_64,
        "mov [rbp - 0x28], r9   | sp+8
         jz 1f
         push rbp
         mov rbp, rsp           | sp+16 fp@-16
         push rdi               | fp+16 fp@-16
         call away
         mov rbp, [rbp]
         add rsp, 8             | sp+16 fp@-16
         1: jmp [r15 + rbx * 8] | sp+8",
    );
}

#[test]
fn v8_on_aarch64_has_callees_that_push() {
    check(
        Aarch64,
        "stp x29, x30, [sp, #-16]!  | sp+0
         mov x29, sp                | sp+16 fp@-16 ra@-8
         blr x16                    | fp+16 fp@-16 ra@-8
         str x3, [sp]
         mov sp, x29
         ldp x29, x30, [sp], #16
         add sp, sp, x16, lsl #3    | sp+0
         ret",
    );
}

#[test]
fn hotspot_has_two_entries_handlers_and_stubs_and_no_frame_pointer() {
    check(
        X86_64,
        "cmp rax, [rsi + 8]         | sp+8
         jne away
         mov [rsp - 0x14000], eax
         push rbp
         sub rsp, 0x30              | sp+16 fp@-16
         1: mov rbp, rsi            | sp+64 fp@-16
         lock add dword ptr [rsp], 0
         call away
         add rsp, 0x30
         pop rbp                    | sp+16 fp@-16
         cmp rsp, [r15 + 0x340]     | sp+8
         ja away
         ret
         push rbp
         sub rsp, 0x30              | sp+16 fp@-16
         jmp 1b                     | sp+64 fp@-16
         mov rax, [r15 + 0x3d0]
         add rsp, 0x30
         pop rbp                    | sp+16 fp@-16
         jmp away                   | sp+8
         hlt                        | none
         mov ebx, 0
         jmp away",
    );
}

#[test]
fn fragments_that_do_not_show_their_frame_get_no_rule() {
    for fragment in
        ["add rax, 1 | none\n mov [rbx], rax", "call away | none\n jmp away", "pop rbx | none\n jmp away"]
    {
        check(X86_64, fragment);
    }
}

#[test]
fn an_error_exit_that_is_reached_at_two_depths_costs_only_itself() {
    check(
        X86_64,
        "push rbx       | sp+8
         jo 1f          | sp+16 bx@-16
         call away
         push rax
         jo 1f          | sp+24 bx@-16
         pop rax
         pop rbx        | sp+16 bx@-16
         ret            | sp+8
         1: ud2         | none",
    );
}

const SAVES_RBX: &str = "push rbx       | sp+8
                         call away      | sp+16 bx@-16
                         jz 1f
                         pop rbx
                         ret            | sp+8
                         1: pop rbx     | sp+16 bx@-16
                         jmp away       | sp+8";

fn analyse_with(code: &[u8], unwind: Unwind<'_>) -> (Rules, jitperf_infer::Analysis) {
    let producer = Rules::new(X86_64, &unwind, code, 0).unwrap();
    let analysis = analyse(X86_64, code, 0, Some(&producer));
    (producer, analysis)
}

#[test]
fn epilogues_that_the_producer_leaves_out_are_mended() {
    let with_tail_call = "push rbp      | sp+8
                          mov rbp, rsp  | sp+16 fp@-16
                          pop rbp       | fp+16 fp@-16
                          jmp rax       | sp+8";
    for (text, unwind) in
        [(SAVES_RBX, Unwind::Steps(&[(1, Push(RBX))])), (with_tail_call, Unwind::FramePointer)]
    {
        let assembly = Assembly::new(X86_64, text);
        let (_, analysis) = analyse_with(&assembly.code, unwind);
        assembly.expect(&analysis.rules);
        assert_eq!(analysis.contradiction, None);
    }
}

#[test]
fn wrong_rules_of_the_producer_are_reported_and_kept() {
    let code = Assembly::new(X86_64, SAVES_RBX).code;
    for (unwind, offset) in
        [(Unwind::Leaf, 1), (Unwind::Steps(&[(1, Alloc(64))]), 1), (Unwind::FramePointer, 0)]
    {
        let (producer, analysis) = analyse_with(&code, unwind);
        assert_eq!((analysis.rules, analysis.contradiction), (producer, Some(offset)));
    }
}

#[test]
fn gaps_in_the_producers_rules_are_filled() {
    let assembly = Assembly::new(X86_64, SAVES_RBX);
    let mut producer = Rules::default();
    producer.push(0..1, &Frame::entry(X86_64));
    assembly.expect(&analyse(X86_64, &assembly.code, 0, Some(&producer)).rules);
}

#[test]
fn bytes_that_stand_in_for_the_code_change_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pointers = (0..20_000).map(|_| rng.u64(..1 << 47).to_le_bytes().to_vec());
    for code in pointers.chain([vec![0; 64]]) {
        let (producer, analysis) = analyse_with(&code, Unwind::Steps(&[(1, Alloc(8)), (7, Free(8))]));
        assert_eq!((analysis.rules, analysis.contradiction), (producer, None), "{code:x?}");
    }
}
