mod frame_pointer;

/// The registers of x86-64.
#[allow(missing_docs, reason = "the names are the CPU's")]
pub mod x86_64 {
    use crate::cpu::Abi;
    use crate::{Cfa, Frame, Register, Saved};

    pub const RAX: Register = Register(0);
    pub const RDX: Register = Register(1);
    pub const RCX: Register = Register(2);
    pub const RBX: Register = Register(3);
    pub const RSI: Register = Register(4);
    pub const RDI: Register = Register(5);
    pub const RBP: Register = Register(6);
    pub const RSP: Register = Register(7);
    pub const R8: Register = Register(8);
    pub const R9: Register = Register(9);
    pub const R10: Register = Register(10);
    pub const R11: Register = Register(11);
    pub const R12: Register = Register(12);
    pub const R13: Register = Register(13);
    pub const R14: Register = Register(14);
    pub const R15: Register = Register(15);
    pub const RIP: Register = Register(16);

    pub(crate) const ABI: Abi = Abi {
        elf_machine: 62,
        word_size: 8,
        push_size: 8,
        stack_pointer: RSP,
        frame_pointer: RBP,
        return_address: RIP,
        entry: Frame::new(Cfa::Offset(RSP, 8)).with(RIP, Saved::AtCfa(-8)),
        frame_pointer_steps: |code, step| super::frame_pointer::steps(code, b"\x48", RBP, step),
        next_return: super::frame_pointer::next_return,
    };
}

/// The registers of 32-bit x86.
#[allow(missing_docs, reason = "the names are the CPU's")]
pub mod i686 {
    use crate::cpu::Abi;
    use crate::{Cfa, Frame, Register, Saved};

    pub const EAX: Register = Register(0);
    pub const ECX: Register = Register(1);
    pub const EDX: Register = Register(2);
    pub const EBX: Register = Register(3);
    pub const ESP: Register = Register(4);
    pub const EBP: Register = Register(5);
    pub const ESI: Register = Register(6);
    pub const EDI: Register = Register(7);
    pub const EIP: Register = Register(8);

    pub(crate) const ABI: Abi = Abi {
        elf_machine: 3,
        word_size: 4,
        push_size: 4,
        stack_pointer: ESP,
        frame_pointer: EBP,
        return_address: EIP,
        entry: Frame::new(Cfa::Offset(ESP, 4)).with(EIP, Saved::AtCfa(-4)),
        frame_pointer_steps: |code, step| super::frame_pointer::steps(code, b"", EBP, step),
        next_return: super::frame_pointer::next_return,
    };
}
