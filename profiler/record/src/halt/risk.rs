//! Tells which threads a tracer can interrupt without their noticing.
//!
//! An interruption acts like a signal without a handler. Most waits go on unchanged after it. But a long write returns
//! early, and a wait for `epoll` starts its timeout afresh.

use jitperf_target::procfs;

use crate::sys::ptrace::cpu;

/// What an interruption may do to a thread, from the least harm to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Risk {
    /// The thread is in a wait that goes on unchanged.
    Nothing,
    /// The thread is running, and might be in a long write.
    Slight,
    /// The thread is in another call.
    Certain,
}

/// The thread with the least risk.
pub(crate) fn safest(tids: impl Iterator<Item = u32>) -> Option<(Risk, u32)> {
    let mut best: Option<(Risk, u32)> = None;
    for tid in tids {
        // A first thread that has ended stays in the list, and never stops.
        if procfs::program_unless_ending(tid).is_none() {
            continue;
        }
        let risk = of_thread(tid);
        if risk == Risk::Nothing {
            return Some((risk, tid));
        }
        if best.is_none_or(|(least, _)| risk < least) {
            best = Some((risk, tid));
        }
    }
    best
}

pub(super) fn of_thread(tid: u32) -> Risk {
    procfs::system_call(tid).map_or(Risk::Slight, |line| risk_of(&line))
}

/// `line` is from a thread's `syscall` file: the number of a call and its arguments, -1 outside calls, or `running`.
fn risk_of(line: &str) -> Risk {
    let mut words = line.split_whitespace();
    let Some(number) = words.next().and_then(|word| word.parse().ok()) else { return Risk::Slight };
    let parse = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let arguments: Vec<u64> = words.filter_map(parse).collect();
    if number < 0 || cpu::can_be_interrupted(number, &arguments) { Risk::Nothing } else { Risk::Certain }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn only_a_wait_that_goes_on_unchanged_has_no_risk() {
    let futex = "202 0x10 0x80 0x0 0x0 0x0 0x0 0x7f00 0x4000";
    let endless_epoll = "232 0x3 0x10 0x40 0xffffffff 0x0 0x0 0x7f00 0x4000";
    let timed_epoll = "232 0x3 0x10 0x40 0x64 0x0 0x0 0x7f00 0x4000";
    let write = "1 0x1 0x10 0x40000 0x0 0x0 0x0 0x7f00 0x4000";
    assert_eq!([futex, endless_epoll, "running"].map(risk_of), [Risk::Nothing, Risk::Nothing, Risk::Slight]);
    assert_eq!([timed_epoll, write].map(risk_of), [Risk::Certain; 2]);
}
