use jitperf_cfi::aarch64::{LR, SP};

use super::*;

/// `ROOT` has called `MIDDLE`, whose frame has four words, and that has called `LEAF`, whose frame has two.
fn three_frames(cpu: Cpu) -> FakeThread {
    let mut thread = FakeThread::new(cpu);
    thread.define_native(LEAF, thread.frame_of(2));
    thread.store(1, MIDDLE + AFTER_CALL);
    thread.define_native(MIDDLE, thread.frame_of(4));
    thread.store(5, ROOT + AFTER_CALL);
    thread
}

#[test]
fn rules_lead_to_the_root() {
    for cpu in CPUS {
        let thread = three_frames(cpu);
        let walked = thread.walk();
        assert_eq!(walked.end, End::Root);
        let callers = [MIDDLE, ROOT].map(|function| CodeAddress::Return(function + AFTER_CALL));
        assert_eq!(walked.addresses, [CodeAddress::Instruction(LEAF), callers[0], callers[1]]);
        assert_eq!(walked.cfas, [Some(thread.address_of(2)), Some(thread.address_of(6)), None]);
        assert_eq!(walked.by_frame_pointer, [false; 3]);
    }
}

#[test]
fn a_call_may_be_the_last_instruction_of_its_function() {
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        thread.store(1, MIDDLE + FUNCTION_SIZE);
        thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);
    }
}

#[test]
fn a_stack_is_cut_only_if_its_copy_is_full() {
    for cpu in CPUS {
        let whole_size = three_frames(cpu).bytes(6) as usize;
        for size in 0..whole_size {
            let mut thread = three_frames(cpu);
            thread.stack.truncate(size);
            let found = if size < thread.bytes(2) as usize { &[LEAF][..] } else { &[LEAF, MIDDLE] };
            thread.walk().require(found, End::Uncopied);
            thread.copy_is_full = true;
            thread.walk().require(found, End::Cut);
        }
    }
}

#[test]
fn a_caller_must_be_in_executable_memory() {
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        thread.store(5, 0x9010);
        thread.walk().require(&[LEAF, MIDDLE], End::Lost);
    }
}

#[test]
fn a_null_return_address_is_the_root_in_a_binary_but_not_in_jit_code() {
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        thread.store(5, 0);
        thread.walk().require(&[LEAF, MIDDLE], End::Root);
        thread.define(MIDDLE, CodeOrigin::Jit, Some(Rule::call(cpu, &thread.frame_of(4))));
        thread.walk().require(&[LEAF, MIDDLE], End::Lost);
    }
}

#[test]
fn a_rule_that_does_not_go_up_the_stack_ends_the_walk() {
    for cpu in CPUS {
        for words in [0, -1] {
            // This rule would find `MIDDLE` as its own caller for ever.
            let mut thread = three_frames(cpu);
            let to_itself = Saved::AtCfa(thread.bytes(-1 - words));
            thread.define_native(MIDDLE, thread.frame_of(words).with(cpu.return_address(), to_itself));
            thread.walk().require(&[LEAF, MIDDLE], End::Lost);
        }
    }
}

#[test]
fn the_depth_ends_a_loop_of_signal_frames() {
    for cpu in CPUS {
        let mut thread = FakeThread::new(cpu);
        let frame = thread.frame_of(0).with(cpu.return_address(), Saved::AtCfa(0));
        thread.define(LEAF, CodeOrigin::Binary, Some(Rule::signal(cpu, &frame)));
        thread.store(0, LEAF);
        thread.walk().require(&[LEAF; DEPTH], End::Lost);
    }
}

#[test]
fn a_register_that_a_callee_has_saved_places_the_callers_frame() {
    const BASE: Register = Register(3);
    const OTHER: Register = Register(1);
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        thread.define_native(MIDDLE, {
            let mut frame = thread.frame_of(0);
            frame.cfa = Cfa::Offset(BASE, 0);
            frame
        });
        thread.registers.insert(BASE, 0xbad);
        thread.registers.insert(OTHER, thread.address_of(6));
        thread.store(0, thread.address_of(6));
        let ways = [
            Saved::AtCfa(thread.bytes(-2)),
            Saved::AtRegister(cpu.stack_pointer(), 0),
            Saved::InRegister(OTHER),
        ];
        for saved in ways {
            thread.define_native(LEAF, thread.frame_of(2).with(BASE, saved));
            thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);
        }

        // After its `pop` the register has the value again, although the rule still names the slot.
        thread.registers.insert(BASE, thread.address_of(6));
        thread.define_native(LEAF, thread.frame_of(2).with(BASE, Saved::AtCfa(thread.bytes(-3))));
        thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);

        thread.define_native(LEAF, thread.frame_of(2).with(BASE, Saved::Lost));
        thread.walk().require(&[LEAF, MIDDLE], End::Lost);
    }
}

#[test]
fn a_realigned_frame_has_its_cfa_in_memory() {
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        let mut frame = thread.frame_of(0);
        frame.cfa = Cfa::Indirect(cpu.stack_pointer(), thread.bytes(1), thread.bytes(2));
        thread.define_native(MIDDLE, frame);
        thread.store(3, thread.address_of(20));
        thread.store(21, ROOT + AFTER_CALL);
        thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);
    }
}

#[test]
fn a_signal_interrupts_an_instruction_and_makes_no_call() {
    for cpu in CPUS {
        let mut thread = three_frames(cpu);
        thread.define(MIDDLE, CodeOrigin::Binary, Some(Rule::signal(cpu, &thread.frame_of(4))));
        // Taken for a return address, this would belong to whatever lies before `ROOT`.
        thread.store(5, ROOT);
        let walked = thread.walk();
        walked.require(&[LEAF, MIDDLE, ROOT], End::Root);
        assert_eq!(walked.addresses[2], CodeAddress::Instruction(ROOT));
    }
}

#[test]
fn on_aarch64_only_an_interrupted_frame_has_its_caller_in_the_link_register() {
    let mut thread = FakeThread::new(Cpu::Aarch64);
    thread.define_native(LEAF, Frame::entry(Cpu::Aarch64));
    thread.registers.insert(LR, ROOT + AFTER_CALL);
    thread.walk().require(&[LEAF, ROOT], End::Root);

    thread.registers.insert(LR, MIDDLE + AFTER_CALL);
    thread.define_native(MIDDLE, Frame::new(Cfa::Offset(SP, 16)));
    thread.walk().require(&[LEAF, MIDDLE], End::Lost);
}

#[test]
fn only_aarch64_has_signatures_in_return_addresses() {
    let signed = |cpu| {
        let mut thread = three_frames(cpu);
        thread.store(5, (0x5a << 48) + ROOT + AFTER_CALL);
        thread.walk()
    };
    signed(Cpu::Aarch64).require(&[LEAF, MIDDLE, ROOT], End::Root);
    signed(Cpu::X86_64).require(&[LEAF, MIDDLE], End::Lost);
}

#[test]
fn aarch64s_signal_trampoline_restores_the_link_register_and_the_instruction() {
    const INTERRUPTED: u64 = 0x4000;
    /// The place of x0: the handler's frame has two words, and x0 is 312 bytes into the kernel's frame.
    const X0: i32 = 2 + 39;
    let signal_return = arch_of(Cpu::Aarch64).signal_return;
    assert!(signal_return(b"\x1f\x20\x03\xd5\x01\x00\x00\xd4").is_none());

    let mut thread = three_frames(Cpu::Aarch64);
    thread.define(MIDDLE, CodeOrigin::Binary, signal_return(b"\x68\x11\x80\xd2\x01\x00\x00\xd4"));
    thread.define_native(INTERRUPTED, Frame::entry(Cpu::Aarch64));
    thread.store(X0 + 30, ROOT + AFTER_CALL);
    thread.store(X0 + 31, thread.address_of(100));
    thread.store(X0 + 32, INTERRUPTED);
    let walked = thread.walk();
    walked.require(&[LEAF, MIDDLE, INTERRUPTED, ROOT], End::Root);
    assert_eq!(walked.cfas[1], Some(thread.address_of(100)));
}
