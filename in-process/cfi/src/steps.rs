use crate::{Error, Register};

/// What one instruction of a prologue or an epilogue does to the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// `push reg`. On aarch64, `str reg, [sp, #-16]!`.
    Push(Register),
    /// `pop reg`. On aarch64, `ldr reg, [sp], #16`. Popping the frame pointer also stands for `leave`.
    Pop(Register),
    /// The stack pointer goes down by this many bytes.
    Alloc(u32),
    /// The stack pointer goes up by this many bytes.
    Free(u32),
    /// The register is stored this many bytes above the stack pointer.
    Save(Register, u32),
    /// The register has its caller's value again.
    Restore(Register),
    /// The frame pointer is set to this many bytes above the stack pointer: 0 for `mov rbp, rsp`. Until it
    /// is restored, the stack pointer may move with no step.
    SetFramePointer(u32),
    /// The stack pointer is set to this many bytes below the frame pointer or base: 0 for `mov rsp, rbp`.
    ResetStack(u32),
    /// Notes the frame as it is now, before an epilogue that has more code after it.
    Remember,
    /// The frame is again as it was at the last [`Step::Remember`].
    Recall,
    /// The return address is signed or authenticated: aarch64's `paciasp` and `autiasp`.
    ToggleSigning,
    /// From here the function has no caller, as the outermost frame of a fiber has none. Stacks end at it, whole.
    Outermost,
    /// As [`Step::SetFramePointer`], for any other register: 0 for `mov rbx, rsp`.
    SetFrameBase(Register, u32),
    /// The stack pointer moves to another stack, and this register holds its old value. The register may also be
    /// the frame pointer or base that is set.
    SwitchStack(Register),
    /// The stack pointer is on another stack, and its old value is in memory at this register plus an offset. If
    /// the register is the stack pointer, give the steps that move it on the new stack too.
    SwitchStackStored(Register, i32),
    /// The stack pointer has its old value again.
    SwitchBack,
}

pub(crate) type StepSink<'a> = dyn FnMut(u32, Step) -> Result<(), Error> + 'a;
