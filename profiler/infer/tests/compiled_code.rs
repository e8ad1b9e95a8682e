//! The shapes that compilers give to functions.

mod assembly;

use assembly::check;
use jitperf_cfi::Cpu::{Aarch64, I686, X86_64};

#[test]
fn a_shrink_wrapped_prologue_with_several_exits_and_a_tail_call() {
    check(
        X86_64,
        "test edi, edi  | sp+8
         jz 2f
         push rbx
         sub rsp, 32    | sp+16 bx@-16
         mov rbx, rdi   | sp+48 bx@-16
         call away
         add rsp, 32
         pop rbx        | sp+16 bx@-16
         js 1f          | sp+8
         ret
         1: jmp away
         2: ret",
    );
}

#[test]
fn a_call_that_never_returns_does_not_spoil_what_follows() {
    check(
        X86_64,
        "test edi, edi  | sp+8
         jz 1f
         push rax
         call away      | sp+16
         1: xor eax, eax | sp+8
         ret",
    );
}

#[test]
fn cases_of_a_jump_table_with_the_table_among_them() {
    check(
        X86_64,
        "push rbx                     | sp+8
         lea rax, [rip + 1f]          | sp+16 bx@-16
         movsxd rcx, dword ptr [rax + rdi * 4]
         add rax, rcx
         jmp rax
         1: .long 2f - 1b, 3f - 1b    | none
         2: call away                 | sp+16 bx@-16
         ud2
         3: mov eax, 1
         pop rbx
         ret                          | sp+8",
    );
}

#[test]
fn a_landing_pad_gets_the_frame_of_the_body() {
    check(
        X86_64,
        "push rbx       | sp+8
         call away      | sp+16 bx@-16
         pop rbx
         ret            | sp+8
         mov rbx, rax   | sp+16 bx@-16
         jmp away",
    );
}

#[test]
fn dynamic_allocation_and_realignment_under_a_frame_pointer() {
    check(
        X86_64,
        "push rbp             | sp+8
         mov rbp, rsp         | sp+16 fp@-16
         push rbx             | fp+16 fp@-16
         and rsp, -64         | fp+16 bx@-24 fp@-16
         1: sub rsp, rdi
         call away
         jnz 1b
         lea rsp, [rbp - 8]
         pop rbx
         pop rbp              | fp+16 fp@-16
         ret                  | sp+8",
    );
}

#[test]
fn realignment_that_keeps_the_old_stack_pointer_in_the_frame() {
    check(
        I686,
        "lea ecx, [esp + 4]   | sp+4
         and esp, -16
         push [ecx - 4]       | cx+0
         push ebp
         mov ebp, esp         | cx+0 fp@sp+0
         push ecx             | cx+0 fp@fp+0
         call away            | [fp-4]+0 fp@fp+0
         mov ecx, [ebp - 4]
         leave
         lea esp, [ecx - 4]   | cx+0
         ret                  | sp+4",
    );
}

#[test]
fn a_loop_that_probes_a_large_frame() {
    check(
        X86_64,
        "lea r11, [rsp - 0x8000]  | sp+8
         1: sub rsp, 0x1000       | r11+32776
         or qword ptr [rsp], 0
         cmp rsp, r11
         jne 1b
         call away                | sp+32776
         add rsp, 0x8000
         ret                      | sp+8",
    );
}

#[test]
fn a_callee_that_pops_its_arguments() {
    check(
        I686,
        "push esi       | sp+4
         push 1         | sp+8 si@-8
         push 2         | sp+12 si@-8
         call away      | sp+16 si@-8
         pop esi        | sp+8 si@-8
         ret 4          | sp+4",
    );
}

#[test]
fn several_callees_that_pop_their_arguments() {
    check(
        I686,
        "push ebx       | sp+4
         push 1         | sp+8 bx@-8
         call away      | sp+12 bx@-8
         push eax       | sp+8 bx@-8
         push 2         | sp+12 bx@-8
         call away      | sp+16 bx@-8
         call away      | sp+8 bx@-8
         pop ebx
         ret            | sp+4",
    );
}

#[test]
fn no_rule_where_either_of_two_callees_may_have_popped() {
    check(
        I686,
        "sub esp, 4     | sp+4
         call away      | sp+8
         inc eax        | none
         call away
         ret            | sp+4",
    );
}

#[test]
fn a_call_that_only_fetches_its_own_address() {
    check(
        I686,
        "call 1f        | sp+4
         1: pop eax     | sp+8
         ret            | sp+4",
    );
}

#[test]
fn a_signed_return_address_and_a_large_frame() {
    check(
        Aarch64,
        "cbz x0, 1f                | sp+0
         paciasp
         mov x12, #0x2340          | sp+0 signed
         movk x12, #1, lsl #16
         sub sp, sp, x12
         stp x29, x30, [sp]        | sp+74560 signed
         mov x29, sp               | sp+74560 fp@-74560 ra@-74552 signed
         str x19, [sp, #16]        | fp+74560 fp@-74560 ra@-74552 signed
         addvl sp, sp, #-2         | fp+74560 x19@-74544 fp@-74560 ra@-74552 signed
         bl away
         addvl sp, sp, #2
         ldp x29, x30, [sp]
         add sp, sp, #0x12, lsl #12 | sp+74560 x19@-74544 fp@-74560 ra@-74552 signed
         add sp, sp, #0x340        | sp+832 signed
         autiasp                   | sp+0 signed
         1: ret                    | sp+0",
    );
}

#[test]
fn the_link_register_alone_and_a_pool_of_literals() {
    check(
        Aarch64,
        "str x30, [sp, #-16]!      | sp+0
         ldr x1, 1f                | sp+16 ra@-16
         b 2f
         1: .quad 0xd65f03c0d10083ff | none
         2: blr x1                 | sp+16 ra@-16
         ldr x30, [sp], #16
         ret                       | sp+0",
    );
}
