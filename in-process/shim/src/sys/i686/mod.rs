//! Assembly for i686.

/// Goes on in a function, with the arguments and the return address as they are.
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

/// Goes on in a function, with the return address as its second argument. The caller has left no room for one,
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
