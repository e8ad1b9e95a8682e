use super::*;

/// `LEAF` and `MIDDLE` have no rules. Their frame records are at the places 2 and 8.
fn chained_frames(cpu: Cpu) -> FakeThread {
    let mut thread = FakeThread::new(cpu);
    thread.define(LEAF, CodeOrigin::Unknown, None);
    thread.define(MIDDLE, CodeOrigin::Jit, None);
    thread.registers.insert(cpu.frame_pointer(), thread.address_of(2));
    thread.store(2, thread.address_of(8));
    thread.store(3, MIDDLE + AFTER_CALL);
    thread.store(9, ROOT + AFTER_CALL);
    thread
}

#[test]
fn code_without_rules_is_walked_by_frame_pointers_and_says_so() {
    for cpu in CPUS {
        let walked = chained_frames(cpu).walk();
        walked.require(&[LEAF, MIDDLE, ROOT], End::Root);
        assert_eq!(walked.by_frame_pointer, [true, true, false]);
    }
}

#[test]
fn a_rule_that_leads_nowhere_gives_way_in_jit_code_but_not_in_a_binary() {
    for cpu in CPUS {
        let mut thread = chained_frames(cpu);
        let wrong_rule = Rule::call(cpu, &thread.frame_of(1));
        thread.store(0, 0xdada);
        thread.define(LEAF, CodeOrigin::Jit, Some(wrong_rule.clone()));
        thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);
        thread.define(LEAF, CodeOrigin::Binary, Some(wrong_rule));
        thread.walk().require(&[LEAF], End::Lost);
    }
}

#[test]
fn a_frame_record_that_points_to_itself_or_back_ends_the_walk() {
    for cpu in CPUS {
        for place in [8, 2] {
            let mut thread = chained_frames(cpu);
            thread.store(8, thread.address_of(place));
            thread.store(9, MIDDLE + AFTER_CALL);
            thread.walk().require(&[LEAF, MIDDLE, MIDDLE], End::Lost);
        }
    }
}

#[test]
fn data_in_the_frame_pointer_does_not_pass_for_a_cut_stack() {
    let beyond_the_copy = STACK + STACK_SIZE as u64;
    let cases = [
        (beyond_the_copy, End::Cut),
        (beyond_the_copy + 1, End::Lost),
        (STACK + (64 << 20), End::Lost),
        (STACK - 16, End::Lost),
    ];
    for cpu in CPUS {
        for (frame_pointer, end) in cases {
            let mut thread = chained_frames(cpu);
            thread.copy_is_full = true;
            thread.registers.insert(cpu.frame_pointer(), frame_pointer);
            let walked = thread.walk();
            walked.require(&[LEAF], end);
            assert_eq!(walked.by_frame_pointer, [false]);
        }
    }
}

#[test]
fn a_blocked_threads_frame_pointer_comes_from_its_height() {
    for cpu in CPUS {
        let mut thread = chained_frames(cpu);
        thread.registers.remove(&cpu.frame_pointer());
        thread.walk().require(&[LEAF], End::Lost);
        let height = thread.bytes(2);
        thread.functions.0.get_mut(&LEAF).unwrap().frame_pointer_height = Some(height);
        thread.walk().require(&[LEAF, MIDDLE, ROOT], End::Root);
    }
}

/// A frame record may lie anywhere in its frame there, so it does not give the caller's stack pointer.
#[test]
fn on_aarch64_a_rule_after_a_frame_pointer_is_placed_by_the_frame_record() {
    use jitperf_cfi::aarch64::{FP, LR, SP};
    let mut thread = chained_frames(Cpu::Aarch64);
    let frame = Frame::new(Cfa::Offset(SP, 48)).with(LR, Saved::AtCfa(-40));
    thread.define_native(MIDDLE, frame.with(FP, Saved::AtCfa(-48)));
    let walked = thread.walk();
    walked.require(&[LEAF, MIDDLE, ROOT], End::Root);
    assert_eq!(walked.cfas[1], Some(thread.address_of(14)));

    // Without a frame record of its own, the frame cannot be placed.
    thread.store(5, ROOT + AFTER_CALL);
    thread.define_native(MIDDLE, frame);
    thread.walk().require(&[LEAF, MIDDLE], End::Lost);
}
