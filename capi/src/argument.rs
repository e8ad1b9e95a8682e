//! Reads what C passes by pointer, after the checks that can be made.

use std::ffi::{CStr, c_char};
use std::{mem, ptr, slice};

use jitperf_agent::Error;

use crate::outcome::Failure;

/// No argument may be larger, so a size that has gone negative is caught.
const MAX_BYTES: usize = 1 << 30;
const MAX_STRUCT_SIZE: usize = 4096;

/// A struct that grows from release to release.
///
/// # Safety
///
/// It starts with its size as a `usize`, and any bytes are a valid value.
pub(crate) unsafe trait Growing {
    /// The size of the fields without which it is of no use.
    const MIN_SIZE: usize;
}

/// The struct at `given`. One from an older header is copied into `widened`, with zeros for what it lacks.
///
/// # Safety
///
/// `given` is null, or valid for as many bytes as it says.
#[inline]
pub(crate) unsafe fn sized<T: Growing>(given: *const T, widened: &mut Option<T>) -> Result<&T, Failure> {
    if given.is_null() || !given.is_aligned() {
        return Err(Error::Invalid("the pointer to the struct is null or misaligned").into());
    }
    // SAFETY: the struct starts with its size, and nothing past that size is read.
    unsafe {
        let size = given.cast::<usize>().read();
        if size == size_of::<T>() {
            return Ok(&*given);
        }
        if !(T::MIN_SIZE..=MAX_STRUCT_SIZE).contains(&size) || size % size_of::<usize>() != 0 {
            return Err(Error::Invalid("struct_size is not the size of the struct").into());
        }
        let (known, unknown) =
            slice::from_raw_parts(given.cast::<u8>(), size).split_at(size.min(size_of::<T>()));
        if unknown.iter().any(|&byte| byte != 0) {
            return Err(Failure::TooNew);
        }
        let widened = widened.insert(mem::zeroed());
        ptr::copy_nonoverlapping(known.as_ptr(), ptr::from_mut(widened).cast(), known.len());
        Ok(widened)
    }
}

/// Whether there can be `count` items at `start`.
#[inline]
pub(crate) fn is_possible<T>(start: *const T, count: usize) -> bool {
    let fits =
        count <= MAX_BYTES / size_of::<T>() && start.addr().checked_add(count * size_of::<T>()).is_some();
    fits && !start.is_null() && start.is_aligned()
}

/// The array at `start`, or `problem` if there can be none.
///
/// # Safety
///
/// If there can be one, there is.
#[inline]
pub(crate) unsafe fn array<'a, T>(
    start: *const T,
    count: usize,
    problem: &'static str,
) -> Result<&'a [T], Error> {
    match count {
        0 => Ok(&[]),
        // SAFETY: the caller's promise.
        _ if is_possible(start, count) => Ok(unsafe { slice::from_raw_parts(start, count) }),
        _ => Err(Error::Invalid(problem)),
    }
}

/// The string at `start`, without its NUL.
///
/// # Safety
///
/// `start` is null or a string.
#[inline]
pub(crate) unsafe fn string<'a>(start: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_bytes())
}
