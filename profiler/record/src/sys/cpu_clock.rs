//! The kernel's clocks of CPU time.

use std::{io, mem};

use jitperf_engine::SECOND;
use jitperf_sampler::timer::Clock;

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// The nanoseconds that all threads of a process have run. Any user may ask this of any process.
pub(crate) fn cpu_time_of(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: zeros are a valid time, and the pointers are valid for the calls.
    unsafe {
        let mut time = mem::zeroed();
        let is_read = libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0;
        is_read.then(|| nanoseconds(time))
    }
}

pub(crate) fn cpu_time_of_this_thread() -> u64 {
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        nanoseconds(time)
    }
}

/// The nanoseconds from one of the kernel's ticks to the next. No timer on a CPU clock can expire more often.
pub(crate) fn tick_length() -> u64 {
    const SHORTEST: u64 = SECOND / 1000;
    const LONGEST: u64 = SECOND / 100;
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    let resolution = unsafe {
        let mut resolution = mem::zeroed();
        libc::clock_getres(Clock::UserAndKernel.id_for(0), &mut resolution);
        nanoseconds(resolution)
    };
    // gVisor claims a nanosecond, and has the longest tick.
    if resolution < SHORTEST { LONGEST } else { resolution }
}

/// Makes and deletes a timer on this thread's CPU clock, to see whether that is allowed.
pub(crate) fn try_timer() -> io::Result<()> {
    let mut id: libc::c_int = 0;
    // SAFETY: zeros are a valid event, and the pointers are valid for the call.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_notify = libc::SIGEV_NONE;
        let clock = Clock::UserAndKernel.id_for(0);
        if libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut id) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::syscall(libc::SYS_timer_delete, id);
    }
    Ok(())
}
