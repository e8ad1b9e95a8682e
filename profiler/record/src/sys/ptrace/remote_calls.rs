//! Has a stopped thread make system calls for us.

use std::fs::File;
use std::mem;
use std::os::unix::fs::FileExt;

use jitperf_sampler::SIGNAL;
use rustix::process::{Pid, Signal, kill_process};

use super::cpu::Registers;
use super::{SIGNAL_BIT, Stop, interrupt, mask, request, set_mask, wait_for_thread};

/// A thread that is borrowed for calls. Dropping this restores the thread, and lets it run into one more
/// [`Stop::Paused`]. Only on its way from such a stop does the kernel restart a call that the first stop has ended.
pub(crate) struct RemoteCalls<'a> {
    tid: u32,
    memory: &'a File,
    /// The address of an instruction that makes a system call.
    call_site: u64,
    registers: Registers,
    mask: u64,
    critical_section: Option<SavedWord>,
    has_held_back_sigstop: bool,
}

struct SavedWord {
    address: u64,
    value: [u8; 8],
}

impl<'a> RemoteCalls<'a> {
    /// The thread must be in a [`Stop::Paused`].
    pub(crate) fn begin(tid: u32, memory: &'a File, call_site: u64) -> Option<Self> {
        let calls = Self {
            tid,
            memory,
            call_site,
            registers: Registers::of(tid)?,
            mask: mask(tid)?,
            critical_section: critical_section(tid, memory),
            has_held_back_sigstop: false,
        };
        set_mask(tid, u64::MAX)?;
        Some(calls)
    }

    /// Returns the call's result, unless that is an error.
    pub(crate) fn call(&mut self, number: libc::c_long, arguments: &[u64]) -> Option<u64> {
        const HIGHEST_ERROR: u64 = 4095;
        self.registers.for_call(self.call_site, number, arguments).apply_to(self.tid)?;
        for _start_and_end in 0..2 {
            run_to_call_stop(self.tid, &mut self.has_held_back_sigstop)?;
        }
        Some(Registers::of(self.tid)?.call_result()).filter(|&result| result < HIGHEST_ERROR.wrapping_neg())
    }

    /// Rids the thread of a pending tick. A thread takes its signals on the way to a call, so any call will do.
    pub(crate) fn discard_tick(&mut self) {
        set_mask(self.tid, !SIGNAL_BIT);
        self.call(libc::SYS_gettid, &[]);
        set_mask(self.tid, u64::MAX);
    }
}

impl Drop for RemoteCalls<'_> {
    fn drop(&mut self) {
        if let Some(SavedWord { address, value }) = self.critical_section {
            let _ = self.memory.write_all_at(&value, address);
        }
        self.registers.apply_to(self.tid);
        set_mask(self.tid, self.mask);
        interrupt(self.tid);
        let _ = request(libc::PTRACE_CONT as _, self.tid, 0, 0);
        if self.has_held_back_sigstop {
            send_sigstop(self.tid);
        }
    }
}

/// The word that says which restartable sequence the thread is in, as in tcmalloc. The kernel clears that word when it
/// finds the thread at our call, and would then not restart the sequence.
fn critical_section(tid: u32, memory: &File) -> Option<SavedWord> {
    const GET_RSEQ_CONFIGURATION: libc::c_long = 0x420f;
    const OFFSET_OF_RSEQ_CS: u64 = 8;
    let mut configuration = [0u64; 3];
    let size = size_of_val(&configuration);
    // The request returns a size if it succeeds, and older kernels do not know it.
    request(GET_RSEQ_CONFIGURATION, tid, size, (&raw mut configuration).expose_provenance()).ok()?;
    let address = Some(configuration[0]).filter(|&area| area != 0)? + OFFSET_OF_RSEQ_CS;
    let mut value = [0; 8];
    memory.read_exact_at(&mut value, address).ok()?;
    Some(SavedWord { address, value })
}

/// Lets a stopped thread run to the next start or end of a call. `None` if it dies first.
fn run_to_call_stop(tid: u32, has_held_back_sigstop: &mut bool) -> Option<()> {
    let mut signal_to_pass_on = 0;
    loop {
        request(libc::PTRACE_SYSCALL as _, tid, 0, mem::take(&mut signal_to_pass_on)).ok()?;
        match wait_for_thread(tid)? {
            Stop::InCall => return Some(()),
            Stop::Signal { number: libc::SIGSTOP, .. } => *has_held_back_sigstop = true,
            // This one is the program's own. The kernel makes it pending again, since the thread now blocks it.
            Stop::Signal { number: SIGNAL, .. } => {
                set_mask(tid, u64::MAX)?;
                signal_to_pass_on = SIGNAL as usize;
            }
            Stop::Paused | Stop::Suspended | Stop::Tick { .. } => {}
            _ => return None,
        }
    }
}

fn send_sigstop(tid: u32) {
    if let Some(pid) = Pid::from_raw(tid.cast_signed()) {
        let _ = kill_process(pid, Signal::STOP);
    }
}

/// Makes a thread in a [`Stop::Executed`] call `execve` again as soon as it is released, with the string at `path` and
/// with the arguments and the environment that it has now.
pub(crate) fn repeat_exec(pid: u32, memory: &File, call_site: u64, path: u64) -> Option<()> {
    let mut has_held_back_sigstop = false;
    run_to_call_stop(pid, &mut has_held_back_sigstop)?;
    let registers = Registers::of(pid)?;
    // A new program's stack has the count of arguments, and then both lists, each with a null at its end.
    let mut count = [0; 8];
    memory.read_exact_at(&mut count, registers.stack_pointer()).ok()?;
    let arguments = registers.stack_pointer() + 8;
    let environment = arguments + 8 * (u64::from_ne_bytes(count) + 1);
    registers.for_call(call_site, libc::SYS_execve, &[path, arguments, environment]).apply_to(pid)
}
