//! Assembly for i686.

use std::arch::naked_asm;
use std::ffi::c_void;

/// Jumps to a function, and leaves the arguments and the return address as they are.
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

/// Continues in a function, with the return address as its second argument. The caller has left no room for one,
/// so this makes a frame, of the size that keeps the stack aligned.
macro_rules! jump_with_caller {
    () => {
        ".cfi_startproc
        sub esp, 12; .cfi_def_cfa_offset 16
        mov eax, [esp + 16]; mov [esp], eax
        mov eax, [esp + 12]; mov [esp + 4], eax
        call {}
        add esp, 12; .cfi_def_cfa_offset 4
        ret
        .cfi_endproc"
    };
}

pub(crate) use {jump, jump_with_caller};

/// The instruction pointer and the stack pointer of the code that a signal has interrupted.
pub(crate) fn interrupted_at(context: &libc::ucontext_t) -> [u64; 2] {
    [libc::REG_EIP, libc::REG_ESP]
        .map(|register| (context.uc_mcontext.gregs[register as usize] as u32).into())
}

/// The registers of the interrupted code that a sample holds, in the order of perf's numbers.
pub(crate) fn sampled_registers(context: &libc::ucontext_t) -> [u64; 12] {
    use libc::*;
    let order = [
        REG_EAX, REG_EBX, REG_ECX, REG_EDX, REG_ESI, REG_EDI, REG_EBP, REG_ESP, REG_EIP, REG_EFL, REG_CS,
        REG_SS,
    ];
    order.map(|register| (context.uc_mcontext.gregs[register as usize] as u32).into())
}

/// The registers do not show whether a call has just ended, so no call is ever repeated.
pub(crate) fn arguments_of_interrupted_call(_: &libc::ucontext_t) -> Option<[usize; 4]> {
    None
}

pub(crate) fn repeat_call(_: &mut libc::ucontext_t, _: libc::c_long) {}

/// What a system call has returned, if the signal has come just after one.
pub(crate) fn system_call_result(context: &libc::ucontext_t) -> isize {
    context.uc_mcontext.gregs[libc::REG_EAX as usize] as isize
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
        push ebp; .cfi_def_cfa_offset 8; .cfi_offset ebp, -8
        mov ebp, esp; .cfi_def_cfa_register ebp
        mov esp, [ebp + 16]
        sub esp, 12
        push dword ptr [ebp + 8]
        call dword ptr [ebp + 12]
        leave; .cfi_def_cfa esp, 4; .cfi_restore ebp
        ret
        .cfi_endproc"
    )
}
