//! Logs the code whose unwind tables a JIT gives to `__register_frame`.

mod exports;

use super::{gdb, nameless};
use crate::settings::Hook;
use crate::sighting;
use crate::sys::Library;

fn registered(table: usize, caller: usize) {
    if table == 0 || !sighting::is_wanted(Hook::Frames) {
        return;
    }
    let starts = nameless::add_table(table);
    if Hook::Gdb.is_on() && !starts.is_empty() {
        gdb::table_registered(Library::at(caller));
    }
    nameless::among(&starts).iter().for_each(nameless::log);
}
