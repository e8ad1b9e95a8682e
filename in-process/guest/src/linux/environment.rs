use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// An environment variable that is not empty. A privileged program has none: whoever starts it must not steer
/// its files.
pub fn variable(name: &str) -> Option<OsString> {
    let name = CString::new(name).ok()?;
    // SAFETY: `getenv` gives null or a string, which is copied at once. Unlike `std::env` it takes no lock
    // that a fork could find held.
    let value = unsafe {
        let value = libc::getenv(name.as_ptr());
        if value.is_null() || libc::getauxval(libc::AT_SECURE) != 0 {
            return None;
        }
        CStr::from_ptr(value)
    };
    (!value.is_empty()).then(|| OsStr::from_bytes(value.to_bytes()).to_owned())
}
