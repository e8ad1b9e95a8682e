//! Frames for interpreted functions. What perf makes of them is in `tests/tests/recipes.rs`.

use std::collections::HashSet;
use std::panic;

use jitdump_format::Record;
use jitperf_agent::Trampoline;

use crate::{Fixture, entries, story};

#[test]
fn a_trampoline_passes_results_and_panics_and_is_logged_once_for_each_stretch() {
    let fixture = Fixture::new(|_| {});
    let get = |name, line| fixture.agent.trampoline(name, "a.toy", line).unwrap();
    let (f, g) = (get("f", 1), get("g", 1));
    assert_eq!(f.call(|| g.call(|| String::from("deep"))), "deep");
    assert_eq!(
        *panic::catch_unwind(|| f.call(|| panic::resume_unwind(Box::new(7))))
            .unwrap_err()
            .downcast::<i32>()
            .unwrap(),
        7
    );
    assert!(
        get("f", 1).address() == f.address()
            && ![f, g].map(Trampoline::address).contains(&get("f", 2).address())
    );

    fixture.agent.set_enabled(false);
    assert_eq!((get("f", 1).address(), get("h", 1).call(|| 5)), (Trampoline::default().address(), 5));
    fixture.agent.set_enabled(true);
    assert_eq!(get("f", 1).address(), f.address());
    assert!(fixture.agent.trampoline("a\0b", "", 0).is_err());

    let bytes = fixture.bytes();
    assert_eq!(story(&bytes), ["f", "g", "f", "Paused", "Resumed", "f"]);
    let [lines, tables, load] = [0, 1, 2].map(|index| entries(&bytes)[index].record);
    assert!(
        matches!(lines, Record::DebugInfo(info) if info.entries().all(|row| (row.file, row.line) == (b"a.toy", 1)))
    );
    assert!(
        matches!((tables, load), (Record::UnwindingInfo(_), Record::Load(load)) if load.code_addr == f.address() as u64)
    );
}

#[test]
fn released_trampolines_are_renamed_after_a_while_and_those_in_use_never() {
    let fixture = Fixture::new(|settings| settings.stock_perf = false);
    let kept = fixture.agent.trampoline("kept", "", 0).unwrap();
    let addresses: HashSet<_> = (0..100_000)
        .map(|line| {
            let passing = fixture.agent.trampoline("passing", "", line).unwrap();
            (0..2).for_each(|_| fixture.agent.release(passing));
            passing.call(|| passing.address())
        })
        .collect();
    assert!(addresses.len() == (1 << 16) + 1 && !addresses.contains(&kept.address()), "{}", addresses.len());
}
