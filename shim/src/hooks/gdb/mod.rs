//! Takes names and lines from the ELF objects that a JIT lists for debuggers.
//!
//! The function that a JIT calls when it changes that list cannot be hooked. So the list is read when unwind
//! tables are registered, and for a short while after.

mod descriptor;
mod exports;
mod lists;
mod outline;

pub(crate) use exports::find_libc;

use crate::sys::LoadedLibrary;

/// Logs the object whose table `jit` has just registered, now or as soon as it is listed.
pub(super) fn table_registered(jit: Option<LoadedLibrary>) {
    let descriptors = descriptor::find(jit);
    lists::watch(&descriptors);
    if !descriptors.is_empty() && !lists::log_new_objects() {
        exports::look_again_soon();
    }
}
