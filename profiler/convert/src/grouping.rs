//! Which sampled functions share an ELF file.

use jitperf_engine::Placement;

/// Up to this many functions each get a file of their own.
const FEW_FUNCTIONS: usize = 128;
/// perf's time is quadratic in the number of files.
const MOST_FILES: usize = 1000;
/// These two bound the memory that writing one file takes.
const FUNCTIONS_PER_FILE: usize = 8192;
const CODE_PER_FILE: u64 = 16 << 20;
/// What a file's headers and its tables' own overhead take, at most.
const FILE_OVERHEAD: u64 = 1024;

/// The functions of one file, each with its offset in the file's code.
pub(crate) type Group = Vec<(Placement, u64)>;

/// `sampled` is in order of process, then of address.
pub(crate) fn group(sampled: &[Placement]) -> Vec<Group> {
    if sampled.len() <= FEW_FUNCTIONS {
        return sampled.iter().map(|placement| vec![(placement.clone(), 0)]).collect();
    }
    let neighbours = merge(sampled, false);
    if neighbours.len() <= MOST_FILES { neighbours } else { merge(sampled, true) }
}

/// Neighbours keep their distance in a file. With `pack`, all others follow on with no gap.
///
/// Hotspot lays each whole file over the process, and loses names where two overlap. So a neighbour is any
/// function that the file's tables, which follow its code, would reach.
fn merge(sampled: &[Placement], pack: bool) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut reach = FILE_OVERHEAD;
    for placement in sampled {
        let offset = groups.last().filter(|group| group.len() < FUNCTIONS_PER_FILE).and_then(|group| {
            let (last, last_offset) = group.last()?;
            let end = last_offset + u64::from(last.function.size);
            let gap = placement.start.checked_sub(last.range().end);
            let gap = gap.filter(|&gap| gap <= reach);
            let offset = gap.map(|gap| end + gap).or(pack.then(|| end.next_multiple_of(16)))?;
            (offset < CODE_PER_FILE && last.function.target() == placement.function.target())
                .then_some(offset)
        });
        match offset.zip(groups.last_mut()) {
            Some((offset, group)) => group.push((placement.clone(), offset)),
            None => {
                groups.push(vec![(placement.clone(), 0)]);
                reach = FILE_OVERHEAD;
            }
        }
        if !pack {
            // An FDE and its entry in the header, generously.
            reach += 32 + 8 * placement.function.rules().rows().len() as u64;
        }
    }
    groups
}
