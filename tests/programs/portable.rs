//! A VM that uses all of the agent with no `cfg`. It prints its dump's path, and any fault in a compiler's table.

use jitperf_agent::{Agent, Function, Inline, Line, Settings, Table, Unwind};

/// A CIE, and an FDE for one byte at 0x1000.
const TABLE: &[u8] = b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x03\x0c\x07\x08\x90\x01\0\0\
    \x10\0\0\0\x1c\0\0\0\0\x10\0\0\x01\0\0\0\0\0\0\0";

fn main() -> Result<(), jitperf_agent::Error> {
    let mut settings = Settings::from_env()?;
    (settings.dormant, settings.background_thread) = (true, true);
    let agent = Agent::configure(settings)?;
    agent.open()?;

    let code = [0xc3];
    let (lines, inlines) = ([Line::new(0, "a.src", 2).inside(1)], [Inline::new("callee", "a.src", 1)]);
    let function = Function::checked("compiled", code.as_ptr() as usize, 1).at(0x1000);
    let function = function.line_rows(&lines).inlines(&inlines).unwind(Unwind::Table(Table::new(TABLE, 0)));
    let (id, fault) = agent.log_with_report(function)?;
    agent.freed(agent.moved(id, 0x2000)?)?;

    let frame = agent.trampoline("interpreted", "a.src", 3)?;
    assert!(frame.call(|| !agent.wants_replay()));
    agent.release(frame);

    println!("{}", agent.path().unwrap_or_default().display());
    fault.iter().for_each(|fault| println!("{fault}"));
    Ok(())
}
