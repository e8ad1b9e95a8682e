//! Logs each `Method` and its bytecode as if they were code. An interpreted frame holds pointers to both, by which
//! the profiler names it.

use jitdump_format::INTERPRETED;
use jitperf_agent::{Agent, Function};

use super::ffi::{Class, Jvmti};
use super::internals::Layout;
use super::methods::{Description, Owner};

pub(super) fn prepared(jvmti: Jvmti, layout: &Layout, class: Class) -> Option<()> {
    let (agent, methods, owner) = (Agent::global().ok()?, jvmti.methods(class)?, Owner::new(jvmti, class)?);
    for method in methods {
        let size = jvmti.bytecode_size(method);
        let Some((handle, bytecode)) = layout.addresses(method, size) else { continue };
        let Description { name, file, lines } = Description::new(jvmti, &owner, method)?;
        let (name, zeros) = ([INTERPRETED, name.as_bytes()].concat(), vec![0; size.max(1)]);
        let log = |address: usize, size, lines: &[(u32, u32)]| {
            let function = Function::new(&name, &zeros[..size]).at(address as u64).lines(&file, lines);
            agent.log_with_report(function).ok()
        };
        log(handle, 1, &[(0, lines.first().map_or(0, |first| first.1))])?;
        if size > 0 {
            log(bytecode, size, &lines)?;
        }
    }
    Some(())
}
