//! Assembly for x86-64.

use std::arch::naked_asm;
use std::ffi::c_void;

/// Jumps to a function, and leaves the arguments and the return address as they are.
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

/// Continues in a function, with the return address as its second argument.
macro_rules! jump_with_caller {
    () => {
        ".cfi_startproc; mov rsi, [rsp]; jmp {}; .cfi_endproc"
    };
}

pub(crate) use {jump, jump_with_caller};

// On this CPU Rust calls libc through addresses that the loader must fill in at once. The build script sends
// those calls here, and a jump through the PLT is bound when it is first taken.
#[cfg(not(test))]
std::arch::global_asm!(
    concat!(".irp name, ", env!("LAZY_FUNCTIONS")),
    r#".pushsection .text.__wrap_\name, "ax"
    .globl __wrap_\name; .hidden __wrap_\name
    __wrap_\name: .cfi_startproc; jmp __real_\name@PLT; .cfi_endproc
    .popsection
    .endr"#
);

/// The instruction pointer and the stack pointer of the code that a signal has interrupted.
pub(crate) fn interrupted_at(context: &libc::ucontext_t) -> [u64; 2] {
    [libc::REG_RIP, libc::REG_RSP].map(|register| context.uc_mcontext.gregs[register as usize] as u64)
}

/// The registers of the interrupted code that a sample holds, in the order of perf's numbers.
pub(crate) fn sampled_registers(context: &libc::ucontext_t) -> [u64; 20] {
    use libc::*;
    // No unwinder reads the two segment registers, so the word that packs all of them stands for each.
    let order = [
        REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP, REG_EFL, REG_CSGSFS,
        REG_CSGSFS, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    order.map(|register| context.uc_mcontext.gregs[register as usize] as u64)
}

/// The first arguments of a system call that has failed with EINTR just before the signal.
pub(crate) fn arguments_of_interrupted_call(context: &libc::ucontext_t) -> Option<[usize; 4]> {
    let value = |register: i32| context.uc_mcontext.gregs[register as usize] as usize;
    // The instruction `syscall` leaves its return address in rcx.
    let follows_call = value(libc::REG_RCX) == value(libc::REG_RIP);
    let has_failed = system_call_result(context) == -(libc::EINTR as isize);
    (follows_call && has_failed)
        .then(|| [libc::REG_RDI, libc::REG_RSI, libc::REG_RDX, libc::REG_R10].map(value))
}

/// Has the thread repeat the system call that [`arguments_of_interrupted_call`] has found.
pub(crate) fn repeat_call(context: &mut libc::ucontext_t, number: libc::c_long) {
    const SIZE_OF_INSTRUCTION: i64 = 2;
    context.uc_mcontext.gregs[libc::REG_RAX as usize] = number;
    context.uc_mcontext.gregs[libc::REG_RIP as usize] -= SIZE_OF_INSTRUCTION;
}

/// What a system call has returned, if the signal has come just after one.
pub(crate) fn system_call_result(context: &libc::ucontext_t) -> isize {
    context.uc_mcontext.gregs[libc::REG_RAX as usize] as isize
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
        push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16
        mov rbp, rsp; .cfi_def_cfa_register rbp
        mov rsp, rdx
        call rsi
        leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp
        ret
        .cfi_endproc"
    )
}
