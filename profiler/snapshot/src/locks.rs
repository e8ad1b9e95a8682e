//! The locks that threads wait for, their holders, and deadlocks.

use std::collections::BTreeMap;

use jitperf_code::text::printable;
use jitperf_runtimes::{BlockedThread, LockReader};
use jitperf_sampler::SampledThread;

use crate::model::{AwaitedLock, Thread};

/// Asks the process's runtime. The holder is looked for among `threads`.
pub(crate) fn awaited_by(
    reader: &mut dyn LockReader,
    blocked: BlockedThread,
    threads: &[SampledThread],
) -> Option<AwaitedLock> {
    let wait = reader.wait_of(&blocked)?;
    let holder = wait.holder.and_then(|known| threads.iter().find(|thread| thread.is_known_as(known)));
    let holder = holder.map(|thread| thread.tid).filter(|&tid| tid != blocked.thread.tid);
    Some(AwaitedLock { name: printable(&wait.name).into_owned(), holder })
}

/// The circles of threads in which each waits for a lock of the next.
pub(crate) fn deadlocks(threads: &[Thread]) -> Vec<Vec<u32>> {
    let holder_for = |thread: &Thread| Some((thread.tid, thread.lock.as_ref()?.holder?));
    circles(threads.iter().filter_map(holder_for).collect())
}

/// The circles that arise from following `next`.
pub(crate) fn circles<T: Copy + Ord>(mut next: BTreeMap<T, T>) -> Vec<Vec<T>> {
    let mut circles = Vec::new();
    // Each step is removed as it is taken, so a path ends where it meets itself or an earlier one.
    while let Some((start, mut end)) = next.pop_first() {
        let mut path = vec![start];
        while let Some(following) = next.remove(&end) {
            path.push(end);
            end = following;
        }
        if let Some(first) = path.iter().position(|&step| step == end) {
            circles.push(path.split_off(first));
        }
    }
    circles
}

#[test]
fn only_the_members_of_a_circle_are_in_it() {
    let next = BTreeMap::from([(1, 3), (2, 3), (3, 4), (4, 5), (5, 3), (6, 7), (8, 9), (9, 8), (10, 1)]);
    assert_eq!(circles(next), [vec![3, 4, 5], vec![8, 9]]);
}
