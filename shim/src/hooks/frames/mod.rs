//! Logs the code whose unwind tables a JIT gives to `__register_frame`.

mod exports;

use super::{gdb, nameless};
use crate::settings::Hook;
use crate::sighting;
use crate::sys::LoadedLibrary;

/// Logs the functions of the table at the address `table`, which the code at `caller` has registered.
fn registered(table: usize, caller: usize) {
    if table == 0 || !sighting::is_wanted(Hook::Frames) {
        return;
    }
    let starts = nameless::add_table(table);
    if Hook::Gdb.is_on() && !starts.is_empty() {
        gdb::table_registered(LoadedLibrary::at(caller));
    }
    for fde in nameless::among(&starts) {
        nameless::log(&fde);
    }
}
