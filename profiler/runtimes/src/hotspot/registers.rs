//! How HotSpot's interpreter uses each CPU.

use jitperf_cfi::{Cpu, Register, aarch64, x86_64};

/// Where an interpreted frame has its `Method`, in words below the frame pointer.
pub(super) const METHOD_SLOT: u64 = 3;

pub(super) struct InterpreterRegisters {
    /// Points to the bytecode that is being run.
    pub(super) bytecode: Register,
    /// Where a caller has saved that pointer, in words below its frame pointer. The slot depends on the JDK.
    pub(super) bytecode_slots: [u64; 2],
    /// `None` if they depend on the JDK.
    pub(super) on_entry: Option<EntryRegisters>,
}

/// What the registers hold while the interpreter builds a method's frame.
pub(super) struct EntryRegisters {
    pub(super) method: Register,
    pub(super) callers_stack_pointer: Register,
    /// The return address is here while the interpreter has popped it to make room for the locals.
    pub(super) return_address: Register,
}

pub(super) fn of(cpu: Cpu) -> Option<InterpreterRegisters> {
    match cpu {
        Cpu::X86_64 => Some(InterpreterRegisters {
            bytecode: x86_64::R13,
            bytecode_slots: [8, 7],
            on_entry: Some(EntryRegisters {
                method: x86_64::RBX,
                callers_stack_pointer: x86_64::R13,
                return_address: x86_64::RAX,
            }),
        }),
        Cpu::Aarch64 => {
            Some(InterpreterRegisters { bytecode: aarch64::x(22), bytecode_slots: [9, 7], on_entry: None })
        }
        _ => None,
    }
}
