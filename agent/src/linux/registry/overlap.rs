//! Finds the functions that new code replaces.

use std::collections::BTreeMap;
use std::ops::Range;

/// The last of the functions that share a byte with `code`. They are kept by their start, and do not overlap.
pub(super) fn last_overlapping<'a, T>(
    functions: &'a BTreeMap<u64, T>,
    code: &Range<u64>,
    end_of: impl Fn(&T) -> u64,
) -> Option<(u64, &'a T)> {
    let (&start, function) = match functions.last_key_value()? {
        // Most JITs fill their memory upwards, and this case takes no search.
        (start, last) if *start < code.end => (start, last),
        _ => functions.range(..code.end).next_back()?,
    };
    (end_of(function) > code.start).then_some((start, function))
}
