//! Reads from `/proc/TID/syscall` where a thread is while it is blocked or stopped.

use std::io;

use jitperf_sampler::SampleMoment;
use jitperf_target::procfs;

use crate::clock;

/// The thread's instruction pointer and stack pointer. `None` if the thread can run, or if we may not see them.
pub fn position(tid: u32) -> Option<SampleMoment> {
    let time = clock::now();
    let line = procfs::system_call(tid).ok()?;
    // The line ends with the stack pointer and the instruction pointer.
    let mut words = line.split_whitespace().rev();
    let instruction_pointer = parse_address(words.next()?)?;
    let stack_pointer = parse_address(words.next()?)?;
    Some(SampleMoment { time, instruction_pointer, stack_pointer })
}

fn parse_address(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok().filter(|&address| address != 0)
}

/// The kernel's error, if we may not see the positions of the process's threads.
pub fn refusal(pid: u32) -> Option<io::Error> {
    procfs::system_call(pid).err().filter(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
