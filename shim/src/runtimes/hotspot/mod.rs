//! A JVMTI agent: logs a JVM's compiled methods, its stubs, and the methods that it interprets.

mod bytecode;
mod compiled;
mod events;
mod exports;
mod ffi;
mod internals;
mod interpreter;
mod methods;
mod names;
mod thread_name;

use jitperf_agent::Table;

use super::Runtime;
use crate::settings::Hook;
use crate::sighting::Sighting;

pub(super) struct Hotspot;

/// A JVM needs no switch. It starts the agent by calling one of the functions in `exports`.
impl Runtime for Hotspot {}

fn generated(name: &[u8], address: usize, size: usize) {
    let table = (name == b"Interpreter").then(|| interpreter::unwind_table(address, size));
    let rules = table.as_deref().map(|bytes| Table::new(bytes, 0));
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::Jvmti);
}
