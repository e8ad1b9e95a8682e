use std::io;

use jitperf_sampler::SampleMoment;
use jitperf_target::procfs;

/// Where a thread is that is blocked or stopped. `None` if it can run, or we may not see it.
pub(super) fn of(tid: u32) -> Option<SampleMoment> {
    let time = jitperf_sampler::now();
    let line = procfs::system_call(tid).ok()?;
    let mut words = line.split_whitespace().rev();
    let mut address =
        || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok().filter(|&it| it != 0);
    Some(SampleMoment { time, instruction_pointer: address()?, stack_pointer: address()? })
}

/// Why we may not see where the process's threads are.
pub(super) fn refusal(pid: u32) -> Option<io::Error> {
    procfs::system_call(pid).err().filter(|error| error.kind() == io::ErrorKind::PermissionDenied)
}
