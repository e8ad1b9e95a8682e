//! Assembly for aarch64.

/// Goes on in a function, with the arguments and the return address as they are.
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Goes on in a function, with the return address as its second argument.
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
