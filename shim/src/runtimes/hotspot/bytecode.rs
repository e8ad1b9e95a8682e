//! Logs each `Method` and its bytecode as if they were code. An interpreted frame holds pointers to both, by which
//! the profiler names it.

use jitperf_agent::{Agent, Function};

use super::ffi::{ClassRef, Jvmti};
use super::internals::MethodLayout;
use super::methods::{ClassDescription, MethodDescription};

/// Logs the methods of a class. It stops at the first failure.
pub(super) fn log_class(jvmti: Jvmti, layout: &MethodLayout, class: ClassRef) -> Option<()> {
    let agent = Agent::global().ok()?;
    let methods = jvmti.methods(class)?;
    let class = ClassDescription::new(jvmti, class)?;
    for method in methods {
        let bytecode_size = jvmti.bytecode_size(method);
        let Some(addresses) = layout.addresses(method, bytecode_size) else { continue };
        let description = MethodDescription::new(jvmti, &class, method)?;
        // Only the addresses matter, so zeros are logged in place of the bytes.
        let zeros = vec![0; bytecode_size.max(1)];
        let log = |address: usize, size: usize, lines: &[(u32, u32)]| {
            let function = Function::new(&description.name, &zeros[..size])
                .bytecode()
                .at(address as u64)
                .lines(&description.file, lines);
            agent.log_with_report(function).ok()
        };
        log(addresses.method, 1, &[(0, description.first_line())])?;
        if bytecode_size > 0 {
            log(addresses.bytecode, bytecode_size, &description.lines)?;
        }
    }
    Some(())
}
