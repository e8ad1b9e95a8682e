//! A JVMTI agent: logs a JVM's compiled methods, its stubs, and the methods that it interprets.

mod bytecode;
mod compiled;
mod events;
mod exports;
mod ffi;
mod hotspot;
mod interpreter;
mod methods;
mod names;
mod thread_name;

use jitperf_agent::Table;

use crate::settings::Hook;
use crate::sighting::Sighting;

fn generated(name: &[u8], address: usize, size: usize) {
    let table = (name == b"Interpreter").then(|| interpreter::unwind_table(address, size));
    let rules = table.as_deref().map(|bytes| Table::new(bytes, 0));
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::Jvmti);
}
