use std::fs::{self, File};
use std::io::{self, Read};

use jitperf_cpython::Moment;

/// Where a thread is that is blocked or stopped. `None` if it can run, or we may not see it.
pub(super) fn of(tid: u32) -> Option<Moment> {
    let (time, mut line) = (jitperf_cpython::now(), [0; 256]);
    let size = File::open(format!("/proc/{tid}/syscall")).ok()?.read(&mut line).ok()?;
    let mut words = str::from_utf8(&line[..size]).ok()?.split_whitespace().rev();
    let mut address =
        || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok().filter(|&it| it != 0);
    Some(Moment { time, instruction_pointer: address()?, stack_pointer: address()? })
}

/// Why we may not see where the process's threads are.
pub(super) fn refusal(pid: u32) -> Option<io::Error> {
    fs::read(format!("/proc/{pid}/syscall"))
        .err()
        .filter(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
