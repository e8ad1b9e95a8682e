//! Reads from `/proc/TID/syscall` where a thread is while it is blocked or stopped.

use std::io;

use jitperf_sampler::SampleMoment;
use jitperf_target::procfs;

use crate::clock;

/// Where a thread stands still.
#[derive(Clone, Copy)]
pub struct Standstill {
    /// Its instruction pointer and stack pointer.
    pub position: SampleMoment,
    /// The address on which it waits, if it is in `futex`. For a call that has been restarted, it may be any number.
    pub futex: Option<u64>,
    /// Whether it waits for any of several descriptors, as an idle event loop does.
    pub is_polling: bool,
}

/// The numbers of the system calls that wait for any of several descriptors.
const POLLING_CALLS: &[libc::c_long] = &[
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_epoll_wait,
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_poll,
    #[cfg(not(target_arch = "aarch64"))]
    libc::SYS_select,
];

/// `None` if the thread can run, or if we may not see where it is.
pub fn standstill(tid: u32) -> Option<Standstill> {
    let time = clock::now();
    let line = procfs::system_call(tid).ok()?;
    // The line has the call's number, its arguments, the stack pointer and the instruction pointer.
    let mut words = line.split_whitespace();
    let instruction_pointer = parse_address(words.next_back()?)?;
    let stack_pointer = parse_address(words.next_back()?)?;
    let call: libc::c_long = words.next()?.parse().ok()?;
    // After a stop, a wait with a timeout goes on as `restart_syscall`, with the same arguments in the registers.
    let may_be_futex = call == libc::SYS_futex || call == libc::SYS_restart_syscall;
    Some(Standstill {
        position: SampleMoment { time, instruction_pointer, stack_pointer },
        futex: words.next().filter(|_| may_be_futex).and_then(parse_address),
        is_polling: POLLING_CALLS.contains(&call),
    })
}

/// The thread's instruction pointer and stack pointer. `None` if the thread can run, or if we may not see them.
pub fn position(tid: u32) -> Option<SampleMoment> {
    Some(standstill(tid)?.position)
}

fn parse_address(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok().filter(|&address| address != 0)
}

/// The kernel's error, if we may not see the positions of the process's threads.
pub fn refusal(pid: u32) -> Option<io::Error> {
    procfs::system_call(pid).err().filter(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
