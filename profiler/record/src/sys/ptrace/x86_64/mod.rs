//! The registers and the system calls of a traced thread on x86-64.

use std::mem;

use jitperf_target::procfs;

use super::request;

/// Whether a thread can be made to call `timer_create`.
pub(crate) const CAN_MAKE_CALLS: bool = true;
/// The instruction `syscall`.
pub(crate) const CALL_INSTRUCTION: &[u8] = &[0x0f, 0x05];

/// The calls that the kernel resumes after a stop just as they were, with what is left of their timeouts.
const RESUMED_CALLS: [libc::c_long; 14] = [
    libc::SYS_futex,
    libc::SYS_poll,
    libc::SYS_ppoll,
    libc::SYS_select,
    libc::SYS_pselect6,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_restart_syscall,
    libc::SYS_wait4,
    libc::SYS_waitid,
    libc::SYS_pause,
    libc::SYS_rt_sigsuspend,
    libc::SYS_read,
    libc::SYS_accept4,
];

#[derive(Clone, Copy)]
pub(crate) struct Registers(libc::user_regs_struct);

impl Registers {
    /// `None` unless the thread is stopped, and runs 64-bit code.
    pub(crate) fn of(tid: u32) -> Option<Self> {
        const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;
        // SAFETY: zeros are valid registers.
        let mut registers: libc::user_regs_struct = unsafe { mem::zeroed() };
        request(libc::PTRACE_GETREGS as _, tid, 0, (&raw mut registers).expose_provenance()).ok()?;
        (registers.cs == CODE_SEGMENT_OF_64_BITS).then_some(Self(registers))
    }

    pub(super) fn apply_to(self, tid: u32) -> Option<()> {
        request(libc::PTRACE_SETREGS as _, tid, 0, (&raw const self.0).expose_provenance()).ok()
    }

    pub(crate) fn instruction_pointer(&self) -> u64 {
        self.0.rip
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.0.rsp
    }

    /// glibc and musl keep a thread's descriptor just above its stack.
    pub(crate) fn thread_pointer(&self) -> u64 {
        self.0.fs_base
    }

    /// The registers that a sample holds, in the order of perf's numbers.
    pub(crate) fn sampled(&self) -> Vec<u64> {
        let r = &self.0;
        vec![
            r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.eflags, r.cs, r.ss, r.r8, r.r9,
            r.r10, r.r11, r.r12, r.r13, r.r14, r.r15,
        ]
    }

    /// The registers with which the thread makes this call at `call_site`.
    pub(super) fn for_call(mut self, call_site: u64, number: libc::c_long, arguments: &[u64]) -> Self {
        let r = &mut self.0;
        r.rip = call_site;
        r.rax = number.cast_unsigned();
        // This says that the thread is in no call, which the kernel might restart.
        r.orig_rax = u64::MAX;
        let registers = [&mut r.rdi, &mut r.rsi, &mut r.rdx, &mut r.r10, &mut r.r8, &mut r.r9];
        for (register, &argument) in registers.into_iter().zip(arguments) {
            *register = argument;
        }
        self
    }

    /// The address of the path, if the thread is stopped at the start of `execve`.
    pub(crate) fn path_of_exec(&self) -> Option<u64> {
        let has_not_run = self.0.rax.cast_signed() == -i64::from(libc::ENOSYS);
        (self.0.orig_rax.cast_signed() == libc::SYS_execve && has_not_run).then_some(self.0.rdi)
    }

    pub(super) fn call_result(&self) -> u64 {
        self.0.rax
    }
}

/// Which calls to restart. A restarted call's timeout starts afresh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Restarting {
    /// For a stop that comes once, or before the call has waited.
    AnyWait,
    /// For stops that may come again and again, and so keep a timeout from ever ending.
    EndlessWait,
}

/// The kernel restarts most calls that a stop has ended, but lets a few fail with EINTR, such as `epoll_wait`.
pub(super) fn restart_interrupted_call(tid: u32, restarting: Restarting) {
    /// Restarts the call, unless a handler of the program's runs first.
    const ERESTARTNOHAND: i64 = 514;
    let Some(Registers(mut registers)) = Registers::of(tid) else { return };
    let number = registers.orig_rax.cast_signed();
    if number < 0 || registers.rax.cast_signed() != -i64::from(libc::EINTR) {
        return;
    }
    let is_wanted = match restarting {
        // These two have had their effect by the time that they fail.
        Restarting::AnyWait => ![libc::SYS_close, libc::SYS_connect].contains(&number),
        Restarting::EndlessWait => {
            is_endless_wait(number, &[registers.rdi, registers.rsi, registers.rdx, registers.r10])
        }
    };
    if is_wanted {
        registers.rax = (-ERESTARTNOHAND).cast_unsigned();
        Registers(registers).apply_to(tid);
    }
}

/// A stop makes a long read of zeros or of random bytes return early. Such a read has no other effect, so it is made anew.
pub(super) fn repeat_short_fill(tid: u32) {
    /// Restarts the call in any case.
    const ERESTARTNOINTR: i64 = 513;
    let Some(Registers(mut registers)) = Registers::of(tid) else { return };
    let wanted = match registers.orig_rax.cast_signed() {
        libc::SYS_getrandom => registers.rsi,
        libc::SYS_read if procfs::is_endless_device(tid, registers.rdi as u32) => registers.rdx,
        _ => return,
    };
    if (1..wanted).contains(&registers.rax) && registers.rax.cast_signed() > 0 {
        registers.rax = (-ERESTARTNOINTR).cast_unsigned();
        Registers(registers).apply_to(tid);
    }
}

/// Whether a thread that is blocked in this call can be stopped without its noticing.
pub(crate) fn can_be_interrupted(number: libc::c_long, arguments: &[u64]) -> bool {
    RESUMED_CALLS.contains(&number) || is_endless_wait(number, arguments)
}

/// Whether this is one of the calls that fail with EINTR after a stop, and has no timeout.
fn is_endless_wait(number: libc::c_long, arguments: &[u64]) -> bool {
    let Some(&[_, _, third, fourth]) = arguments.first_chunk() else { return false };
    match number {
        libc::SYS_epoll_wait | libc::SYS_epoll_pwait => (fourth as i32) < 0,
        libc::SYS_epoll_pwait2 => fourth == 0,
        libc::SYS_rt_sigtimedwait => third == 0,
        _ => false,
    }
}
