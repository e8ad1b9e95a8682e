//! The unwinder setting, on every CPU. It has a process of its own, since the other tests fork while threads panic.
#![cfg(feature = "unwinder")]
#![allow(unsafe_code)]

use std::{mem, panic, ptr, slice};

use jitperf_agent::{Agent, Error, Function, Settings, Step, Unwind};

/// Makes a frame, and calls its argument, which does not return.
#[cfg(target_arch = "x86_64")]
const CALLER: (&[u8], (u32, Step)) = (b"\x48\x83\xec\x18\xff\xd7", (4, Step::Alloc(24)));
#[cfg(target_arch = "x86")]
const CALLER: (&[u8], (u32, Step)) = (b"\x83\xec\x0c\xff\x54\x24\x10", (3, Step::Alloc(12)));
#[cfg(target_arch = "aarch64")]
const CALLER: (&[u8], (u32, Step)) =
    (b"\xfe\x0f\x1f\xf8\x00\x00\x3f\xd6", (4, Step::Push(jitperf_agent::Register(30))));

unsafe extern "C" {
    fn _Unwind_Find_FDE(address: usize, bases: *mut [usize; 3]) -> usize;
}

fn is_registered(address: u64) -> bool {
    // SAFETY: the call takes any address, and fills three words.
    unsafe { _Unwind_Find_FDE(address as usize, &mut [0; 3]) != 0 }
}

fn agent(change: impl FnOnce(&mut Settings)) -> Agent {
    let mut settings = Settings::default();
    settings.unwinder = true;
    settings.debugger = true;
    settings.quiet = true;
    change(&mut settings);
    Agent::new(settings)
}

/// Executable copies of [`CALLER`].
fn callers() -> impl Iterator<Item = &'static [u8]> {
    const SIZE: usize = 4096;
    // SAFETY: the mapping is new, and is never unmapped. Making it executable also updates the instruction cache.
    let memory = unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = libc::mmap(ptr::null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        let memory = slice::from_raw_parts_mut(start.cast::<u8>(), SIZE);
        memory.chunks_exact_mut(CALLER.0.len()).for_each(|code| code.copy_from_slice(CALLER.0));
        assert_eq!(libc::mprotect(start, SIZE, libc::PROT_READ | libc::PROT_EXEC), 0);
        memory
    };
    memory.chunks_exact(CALLER.0.len())
}

extern "C-unwind" fn panics() {
    panic::resume_unwind(Box::new(()));
}

#[test]
fn a_panic_passes_through_while_logging_is_off() {
    let agent = agent(|settings| settings.enabled = false);
    assert!(agent.is_enabled() && !agent.wants_replay());
    for code in callers().take(40) {
        let function = Function::checked("f", code.as_ptr().expose_provenance(), code.len());
        let id = agent.log(function.lines("a", &[(0, 1)]).unwind(Unwind::Steps(&[CALLER.1]))).unwrap();
        assert_eq!(id.index(), 0);
        // SAFETY: the code is such a function.
        let caller: extern "C-unwind" fn(extern "C-unwind" fn()) = unsafe { mem::transmute(code.as_ptr()) };
        assert!(panic::catch_unwind(|| caller(panics)).is_err());
    }
    assert_eq!(agent.path(), None);
}

#[test]
fn only_the_producers_sound_rules_are_registered() {
    let agent = agent(|settings| settings.dormant = true);
    let code = callers().next().unwrap();
    let address = code.as_ptr().addr() as u64;
    let sound = Function::new("f", code).unwind(Unwind::Leaf);
    let unsound = sound.unwind(Unwind::Steps(&[(4, Step::Recall)]));
    for (replacement, is_faulty) in [(Function::new("no rules", code), false), (unsound, true)] {
        agent.log(sound).unwrap();
        assert!(is_registered(address));
        let (_, fault) = agent.log_with_report(replacement).unwrap();
        assert_eq!(fault.is_some(), is_faulty);
        assert!(!is_registered(address));
    }
    assert!(matches!(agent.log(Function::checked("f", 8, 8)), Err(Error::Unreadable { .. })));
}

#[test]
fn a_function_can_be_moved_and_freed_after_the_dump_has_failed() {
    let agent = agent(|settings| settings.directory = Some("/missing".into()));
    let code = callers().next().unwrap();
    let (old, new) = (code.as_ptr().addr() as u64, code.as_ptr().addr() as u64 + 64);
    let (id, fault) = agent.log_with_report(Function::new("f", code).unwind(Unwind::Leaf)).unwrap();
    assert!(fault.unwrap().stops_logging() && is_registered(old));
    let id = agent.moved(id, new).unwrap();
    assert!(!is_registered(old) && is_registered(new));
    agent.freed(id).unwrap();
    assert!(!is_registered(new));
}
