//! Logs each `Method` and its bytecode as if they were code. An interpreted frame holds pointers to both, by which
//! the profiler names it.

use jitperf_agent::{Agent, Function, Line};

use super::ffi::{ClassRef, Jvmti};
use super::internals::MethodLayout;
use super::methods::{ClassDescription, MethodDescription};

/// Logs the methods of a class. It stops at the first failure.
pub(super) fn log_class(jvmti: Jvmti, layout: &MethodLayout, class: ClassRef) -> Option<()> {
    /// Each try starts with a call into the JVM, which brings a moved reference up to date.
    const TRIES: usize = 3;
    let agent = Agent::global().ok()?;
    let addresses = (0..TRIES).find_map(|_| layout.addresses(class, *jvmti.methods(class)?.first()?))?;
    let class = ClassDescription::new(jvmti, class)?;
    for (method, addresses) in addresses.into_iter().filter(|(method, _)| method.0 != 0) {
        let Some(description) = MethodDescription::new(jvmti, &class, method) else { continue };
        let bytecode_size = jvmti.bytecode_size(method);
        // Only the addresses matter, so zeros are logged in place of the bytes.
        let zeros = vec![0; bytecode_size.max(1)];
        let log = |address: usize, size: usize, rows: &[Line<'_>]| {
            let function = Function::new(&description.name, &zeros[..size]).bytecode().at(address as u64);
            agent.log_with_report(function.line_rows(rows)).ok()
        };
        log(addresses.method, 1, &[Line::new(0, &*description.file, description.first_line)])?;
        if bytecode_size > 0 {
            let rows = description.lines.iter().map(|row| Line::new(row.start, &*row.file, row.line));
            log(addresses.bytecode, bytecode_size, &Vec::from_iter(rows))?;
        }
    }
    Some(())
}
