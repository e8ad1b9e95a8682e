//! Removes from a child's environment whatever of ours would harm the child.
//!
//! This may run between `vfork` and `exec`, so it allocates nothing and changes each variable in place. Only
//! variables that were made at run time can match, and those are in writable memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::OnceLock;
use std::{io, slice};

use jitperf_guest::keeping_errno;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// How the entry may end that `jitperf record` puts in `LD_PRELOAD`. The loader replaces the first part by the name
/// of a folder, and the library itself lies beside those folders.
const ENDINGS: [&[u8]; 2] = [b"$PLATFORM/libjitperf_preload.so", b"$LIB/libjitperf_preload.so"];
const LIBRARY: &[u8] = b"libjitperf_preload.so";

static SWITCHES: OnceLock<SwitchVariables> = OnceLock::new();

/// The variables that have switched this process's runtime on.
struct SwitchVariables {
    /// How each variable starts, as `NAME=VALUE`.
    prefixes: Vec<String>,
    /// What children get in place of such a prefix.
    replacement: &'static str,
}

/// Replaces these prefixes of variables in the environment of each program that this process starts. The `replacement`
/// must not be longer than any of the prefixes. Only the first call counts.
pub(crate) fn keep_from_children(prefixes: Vec<String>, replacement: &'static str) {
    let _may_be_set_already = SWITCHES.set(SwitchVariables { prefixes, replacement });
}

/// Readies `variables` for a program that is about to start. They must be null or an environment.
pub(super) unsafe fn prepare(variables: *const *mut c_char) {
    // Under another root, in another mount namespace or as another user, the loader would complain of the library.
    // SAFETY: the caller's promise.
    unsafe { withdraw_library(variables, is_unreadable) };
    let Some(switches) = SWITCHES.get() else { return };
    for prefix in &switches.prefixes {
        let find_prefix =
            |variable: &[u8]| variable.starts_with(prefix.as_bytes()).then_some(0..prefix.len());
        // SAFETY: the caller's promise.
        unsafe { replace_in_each(variables, find_prefix, switches.replacement.as_bytes()) };
    }
}

/// Takes this library out of `LD_PRELOAD`, if `when` holds for its entry. `variables` must be null or an environment.
pub(crate) unsafe fn withdraw_library(variables: *const *mut c_char, when: fn(&[u8]) -> bool) {
    let find_our_entry = |variable: &[u8]| {
        let list = variable.strip_prefix(PRELOAD)?;
        let end_of = |ending: &[u8]| {
            Some(list.windows(ending.len()).position(|window| window == ending)? + ending.len())
        };
        let end = ENDINGS.into_iter().find_map(end_of)?;
        let separator = list[..end].iter().rposition(|byte| b": ".contains(byte));
        let start = separator.map_or(0, |separator| separator + 1);
        if !when(&list[start..end]) {
            return None;
        }
        // The separator before the entry is removed with it.
        Some(PRELOAD.len() + separator.unwrap_or(0)..PRELOAD.len() + end)
    };
    // SAFETY: the caller's promise.
    unsafe { replace_in_each(variables, find_our_entry, b"") };
}

/// Replaces the range that `find` gives of each variable, unless the variable would grow. `variables` must be null or
/// an environment.
unsafe fn replace_in_each(
    variables: *const *mut c_char,
    find: impl Fn(&[u8]) -> Option<Range<usize>>,
    replacement: &[u8],
) {
    if variables.is_null() {
        return;
    }
    // SAFETY: an environment is a list of strings that ends in null.
    unsafe {
        for variable in (0..).map(|index| *variables.add(index)).take_while(|variable| !variable.is_null()) {
            let length = CStr::from_ptr(variable).count_bytes();
            if let Some(range) = find(slice::from_raw_parts(variable.cast(), length))
                && range.len() >= replacement.len()
            {
                let with_nul = slice::from_raw_parts_mut(variable.cast::<u8>(), length + 1);
                with_nul[range.start..][..replacement.len()].copy_from_slice(replacement);
                with_nul.copy_within(range.end.., range.start + replacement.len());
            }
        }
    }
}

/// Whether the next program could not read the library that this entry of `LD_PRELOAD` names.
///
/// `access` judges by the real user and without capabilities, as the next program will be judged.
fn is_unreadable(entry: &[u8]) -> bool {
    let mut path = [0; 512];
    if entry.len() >= path.len() {
        return false;
    }
    let Some(folder) = ENDINGS.into_iter().find_map(|ending| entry.strip_suffix(ending)) else {
        return false;
    };
    path[..folder.len()].copy_from_slice(folder);
    path[folder.len()..][..LIBRARY.len()].copy_from_slice(LIBRARY);
    keeping_errno(|| {
        // SAFETY: zeros follow the path.
        if unsafe { libc::access(path.as_ptr().cast(), libc::R_OK) } == 0 {
            return false;
        }
        matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT | libc::EACCES | libc::ENOTDIR))
    })
}
