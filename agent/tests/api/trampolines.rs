//! Frames for interpreted functions. What perf makes of them is in `tests/tests/recipes.rs`.

use std::collections::HashSet;
use std::panic;

use jitdump_format::Record;
use jitperf_agent::Trampoline;

use crate::{Fixture, entries, in_child, story};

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
    let [lines, tables, load] = [2, 3, 4].map(|index| entries(&bytes)[index].record);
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

#[test]
fn a_walk_of_the_stack_from_a_signal_handler_passes_through_at_any_instruction() {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    static TRAMPOLINE: AtomicUsize = AtomicUsize::new(0);
    /// Of the walks that met the trampoline, how many there were, and the fewest and most frames beyond it.
    static WALKS: AtomicUsize = AtomicUsize::new(0);
    static FEWEST: AtomicUsize = AtomicUsize::new(usize::MAX);
    static MOST: AtomicUsize = AtomicUsize::new(0);

    #[allow(unsafe_code)]
    extern "C" fn walk(_signal: c_int) {
        #[allow(improper_ctypes, reason = "the unwinder only passes the pointer on")]
        unsafe extern "C" {
            fn _Unwind_Backtrace(visit: Visit, callers: &mut Option<usize>) -> c_int;
            fn _Unwind_GetIP(context: *mut c_void) -> usize;
        }
        type Visit = extern "C" fn(*mut c_void, &mut Option<usize>) -> c_int;
        extern "C" fn visit(context: *mut c_void, callers: &mut Option<usize>) -> c_int {
            // SAFETY: the context is the unwinder's.
            let address = unsafe { _Unwind_GetIP(context) };
            match callers {
                Some(count) => *count += 1,
                None if address.wrapping_sub(TRAMPOLINE.load(Relaxed)) < 32 => *callers = Some(0),
                None => {}
            }
            0
        }
        let mut callers = None;
        // SAFETY: `visit` gets the reference that is passed here.
        unsafe { _Unwind_Backtrace(visit, &mut callers) };
        if let Some(count) = callers {
            WALKS.fetch_add(1, Relaxed);
            FEWEST.fetch_min(count, Relaxed);
            MOST.fetch_max(count, Relaxed);
        }
        set_alarm();
    }

    /// The timer does not repeat, since under an emulator a walk may take longer than its period.
    #[allow(unsafe_code)]
    fn set_alarm() {
        let (never, soon) =
            (libc::timeval { tv_sec: 0, tv_usec: 0 }, libc::timeval { tv_sec: 0, tv_usec: 300 });
        let timer = libc::itimerval { it_interval: never, it_value: soon };
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0usize) };
    }

    let fixture = Fixture::new(|_| {});
    let frame = fixture.agent.trampoline("f", "", 0).unwrap();
    TRAMPOLINE.store(frame.address(), Relaxed);
    #[allow(unsafe_code)]
    in_child(|| {
        // SAFETY: the handler only walks the stack.
        unsafe { libc::signal(libc::SIGALRM, walk as *const () as usize) };
        set_alarm();
        while WALKS.load(Relaxed) < 300 {
            frame.call(|| ());
        }
        assert!(FEWEST.load(Relaxed) > 3 && FEWEST.load(Relaxed) == MOST.load(Relaxed));
    });
}

/// The room is the process's, so this test has a process of its own.
#[test]
fn when_there_is_no_room_for_more_the_call_fails_until_one_is_released() {
    in_child(|| {
        let fixture = Fixture::new(|settings| settings.stock_perf = false);
        let get = |line| fixture.agent.trampoline("f", "", line);
        let mut held = vec![get(0).unwrap()];
        // Each agent takes a whole block at once.
        while Fixture::new(|_| {}).agent.trampoline("other", "", 0).is_ok() {}
        held.extend((1..).map_while(|line| get(line).ok()));
        assert_eq!(held[held.len() - 1].call(|| 7), 7);
        fixture.agent.release(held[5]);
        assert_eq!(get(u32::MAX).unwrap().address(), held[5].address());
    });
}
