//! What `/proc` and `/sys` say about the machine.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use rustix::process::Pid;
use rustix::system::uname;
use rustix::thread::{CpuSet, sched_getaffinity};

/// The value of the sysctl `kernel.NAME`.
pub(crate) fn kernel_setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// The address of the kernel's code, or 0 if it is hidden from this user.
pub(crate) fn kernel_start() -> Option<u64> {
    let mut lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let line = lines.find(|line| line.ends_with(" _text") || line.ends_with(" _stext"))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok()
}

/// The CPUs on which these threads may run now. Thread 0 is the caller.
pub(crate) fn allowed_cpus(threads: &[u32]) -> BTreeSet<u32> {
    let mut cpus = BTreeSet::new();
    for &tid in threads {
        if let Ok(set) = sched_getaffinity(Pid::from_raw(tid.cast_signed())) {
            cpus.extend((0..CpuSet::MAX_CPU as u32).filter(|&cpu| set.is_set(cpu as usize)));
        }
    }
    cpus
}

/// The CPUs that are said to be online. In a container lxcfs may give other numbers than the true ones.
pub(crate) fn listed_cpus() -> BTreeSet<u32> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

/// Whether this is gVisor, which imitates a kernel. It always gives this date as that of its build.
pub(crate) fn is_gvisor() -> bool {
    uname().version().to_bytes().ends_with(b"Sun Jan 10 15:06:54 PST 2016")
}

/// The kernel's major and minor version.
pub(crate) fn kernel_version() -> (u32, u32) {
    let system = uname();
    let release = system.release().to_string_lossy();
    let mut numbers =
        release.split(|letter: char| !letter.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
