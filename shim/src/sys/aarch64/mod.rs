//! Assembly for aarch64.

use std::arch::naked_asm;
use std::ffi::c_void;

/// Jumps to a function, and leaves the arguments and the return address as they are.
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Continues in a function, with the return address as its second argument.
macro_rules! jump_with_caller {
    () => {
        ".cfi_startproc; mov x1, x30; b {}; .cfi_endproc"
    };
}

pub(crate) use {jump, jump_with_caller};

/// The instruction pointer and the stack pointer of the code that a signal has interrupted.
pub(crate) fn interrupted_at(context: &libc::ucontext_t) -> [u64; 2] {
    [context.uc_mcontext.pc, context.uc_mcontext.sp]
}

/// The registers of the interrupted code that a sample holds, in the order of perf's numbers.
pub(crate) fn sampled_registers(context: &libc::ucontext_t) -> [u64; 33] {
    let mut registers = [0; 33];
    registers[..31].copy_from_slice(&context.uc_mcontext.regs);
    registers[31] = context.uc_mcontext.sp;
    registers[32] = context.uc_mcontext.pc;
    registers
}

/// A call's result overwrites its first argument, so no call is ever repeated.
pub(crate) fn arguments_of_interrupted_call(_: &libc::ucontext_t) -> Option<[usize; 4]> {
    None
}

pub(crate) fn repeat_call(_: &mut libc::ucontext_t, _: libc::c_long) {}

/// What a system call has returned, if the signal has come just after one.
pub(crate) fn system_call_result(context: &libc::ucontext_t) -> isize {
    context.uc_mcontext.regs[0] as isize
}

/// Calls `function` with `argument`, on the stack that ends at `top`.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call_on_stack(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    top: usize,
) {
    naked_asm!(
        ".cfi_startproc
        stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8
        mov x29, sp; .cfi_def_cfa_register x29
        mov sp, x2
        blr x1
        mov sp, x29; .cfi_def_cfa_register sp
        ldp x29, x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30
        ret
        .cfi_endproc"
    )
}
