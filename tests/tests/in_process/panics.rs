//! A Rust panic passes through JIT code, and the callee-saved registers have their values afterwards.
#![allow(unsafe_code)]

use std::arch::asm;
use std::{env, mem, panic, ptr, slice};

use jitperf_agent::x86_64::{R12, R13, R14, R15, RBP, RBX};
use jitperf_agent::{Agent, Function, Settings, Step, Unwind};
use jitperf_tests::{Run, Scratch};

use crate::{unwinders, with_timeout};

type Compiled = extern "C-unwind" fn(extern "C-unwind" fn());

/// Saves and overwrites every callee-saved register, and calls its argument, which does not return.
const CODE: &[u8] = b"\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57\x48\x83\xec\x08\
    \x31\xdb\x31\xed\x45\x31\xe4\x45\x31\xed\x45\x31\xf6\x45\x31\xff\xff\xd7";
const STEPS: [(u32, Step); 7] = [
    (1, Step::Push(RBX)),
    (2, Step::Push(RBP)),
    (4, Step::Push(R12)),
    (6, Step::Push(R13)),
    (8, Step::Push(R14)),
    (10, Step::Push(R15)),
    (14, Step::Alloc(8)),
];

extern "C-unwind" fn panics() {
    panic::resume_unwind(Box::new(()));
}

/// It needs few registers itself, so most of its caller's come back only through the unwinder.
extern "C" fn catches(compiled: Compiled) -> u64 {
    panic::catch_unwind(|| compiled(panics)).is_err().into()
}

fn panic_through_jit_code() {
    let mut settings = Settings::default();
    settings.dormant = true;
    settings.unwinder = true;
    let agent = Agent::new(settings);
    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: the mapping is new, and is never unmapped.
    let memory = unsafe {
        let start = libc::mmap(ptr::null_mut(), 4096, access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        slice::from_raw_parts_mut(start.cast::<u8>(), 4096)
    };
    // The call is the last instruction, so each return address is the start of the next function.
    for code in memory.chunks_exact_mut(CODE.len()).take(3) {
        code.copy_from_slice(CODE);
        agent.log(Function::new("f", code).unwind(Unwind::Steps(&STEPS))).unwrap();
    }
    for code in memory.chunks_exact(CODE.len()).take(3) {
        let mut registers = [12u64, 13, 14, 15];
        let caught: u64;
        // SAFETY: the code is such a function, and `catches` follows the C convention.
        unsafe {
            asm!(
                "call {catches}",
                catches = sym catches,
                in("rdi") mem::transmute::<*const u8, Compiled>(code.as_ptr()),
                inout("r12") registers[0],
                inout("r13") registers[1],
                inout("r14") registers[2],
                inout("r15") registers[3],
                lateout("rax") caught,
                clobber_abi("C"),
            );
        }
        assert_eq!((caught, registers), (1, [12, 13, 14, 15]));
    }
}

#[test]
fn a_panic_passes_through_with_every_unwinder() {
    const IS_CHILD: &str = "JITPERF_TEST_PANICS";
    if env::var_os(IS_CHILD).is_some() {
        return panic_through_jit_code();
    }
    let scratch = Scratch::new();
    for unwinder in unwinders() {
        let mut child = with_timeout(&scratch);
        child.args(["env", &format!("LD_PRELOAD={}", unwinder.display())]).arg(env::current_exe().unwrap());
        let printed = child.arg("a_panic_passes_through_with_every_unwinder").env(IS_CHILD, "1").succeed();
        assert!(printed.contains(" 1 passed"), "{printed}");
    }
}
