//! Logs the code that a JVM generates for itself, such as stubs and the interpreter.

use jitperf_agent::Table;

use super::interpreter;
use crate::settings::Hook;
use crate::sighting::Sighting;

pub(super) fn log(name: &[u8], address: usize, size: usize) {
    let table = (name == b"Interpreter").then(|| interpreter::unwind_table(address, size));
    let rules = table.as_deref().map(|bytes| Table::new(bytes, 0));
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::Jvmti);
}
