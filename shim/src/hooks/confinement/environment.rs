//! Takes out of the next program's environment what would harm it.
//!
//! This may run between `vfork` and `exec`, so it allocates nothing and changes each text where it lies. Only texts
//! that were made at run time can match, and those can be written to.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::OnceLock;
use std::{io, slice};

use jitperf_guest::keeping_errno;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// How the entry of `jitperf record` ends. The library itself lies beside the folders for the platforms.
const ENDING: &[u8] = b"$PLATFORM/libjitperf_preload.so";
const LIBRARY: &[u8] = ENDING.split_at("$PLATFORM/".len()).1;

/// How a variable starts that has switched this process's runtime on, and what takes the place of that.
static SWITCH: OnceLock<(Vec<String>, &str)> = OnceLock::new();

/// Keeps the variables that start like this from the programs that this process starts. The `replacement` must not be
/// longer than any of the starts.
pub(crate) fn keep_from_children(starts: Vec<String>, replacement: &'static str) {
    let _only_one = SWITCH.set((starts, replacement));
}

/// `variables` must be null or an environment.
pub(super) unsafe fn prepare(variables: *const *mut c_char) {
    // SAFETY: the caller's promise.
    unsafe {
        // Under another root, in another mount namespace or as another user, the loader would complain.
        withdraw_library(variables, is_unreadable);
        let Some((starts, replacement)) = SWITCH.get() else { return };
        for start in starts {
            edit(variables, replacement.as_bytes(), |text| {
                text.starts_with(start.as_bytes()).then_some(0..start.len())
            });
        }
    }
}

/// Takes this library out of `LD_PRELOAD`, if `when` holds for its entry. `variables` must be null or an environment.
pub(crate) unsafe fn withdraw_library(variables: *const *mut c_char, when: fn(&[u8]) -> bool) {
    let our_entry = |text: &[u8]| {
        let list = text.strip_prefix(PRELOAD)?;
        let end = list.windows(ENDING.len()).position(|window| window == ENDING)? + ENDING.len();
        let separator = list[..end].iter().rposition(|byte| b": ".contains(byte));
        let entry = &list[separator.map_or(0, |separator| separator + 1)..end];
        when(entry).then(|| PRELOAD.len() + separator.unwrap_or(0)..PRELOAD.len() + end)
    };
    // SAFETY: the caller's promise.
    unsafe { edit(variables, b"", our_entry) };
}

/// Replaces the `part` of each variable that has one.
unsafe fn edit(
    variables: *const *mut c_char,
    replacement: &[u8],
    part: impl Fn(&[u8]) -> Option<Range<usize>>,
) {
    // SAFETY: the caller gives null or a list of strings that ends in null.
    unsafe {
        let each = (0..).map_while(|index| (!variables.is_null()).then(|| *variables.add(index)));
        for variable in each.take_while(|variable| !variable.is_null()) {
            let length = CStr::from_ptr(variable).count_bytes();
            let found = part(slice::from_raw_parts(variable.cast(), length));
            if let Some(part) = found.filter(|part| part.len() >= replacement.len()) {
                let text = slice::from_raw_parts_mut(variable.cast::<u8>(), length + 1);
                text[part.start..][..replacement.len()].copy_from_slice(replacement);
                text.copy_within(part.end.., part.start + replacement.len());
            }
        }
    }
}

/// `access` judges by the real user and without capabilities, as the next program will be judged.
fn is_unreadable(entry: &[u8]) -> bool {
    let (folder, mut path) = (&entry[..entry.len() - ENDING.len()], [0; 512]);
    if entry.len() >= path.len() {
        return false;
    }
    path[..folder.len()].copy_from_slice(folder);
    path[folder.len()..][..LIBRARY.len()].copy_from_slice(LIBRARY);
    keeping_errno(|| {
        // SAFETY: zeros follow the path.
        let failed = unsafe { libc::access(path.as_ptr().cast(), libc::R_OK) } != 0;
        failed
            && matches!(
                io::Error::last_os_error().raw_os_error(),
                Some(libc::ENOENT | libc::EACCES | libc::ENOTDIR)
            )
    })
}
