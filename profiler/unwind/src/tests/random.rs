//! Properties of walks over seeded random stacks.

use fastrand::Rng;

use super::*;

const SEEDS: std::ops::Range<u64> = 0..1000;

fn function(index: u64) -> u64 {
    if index == 0 { LEAF } else { 0x10_000 + index * 0x1000 }
}

#[test]
fn a_stack_is_found_as_it_was_built() {
    for cpu in CPUS {
        for seed in SEEDS {
            let mut random = Rng::with_seed(seed);
            let mut thread = FakeThread::new(cpu);
            random.fill(&mut thread.stack);
            let functions: Vec<u64> = (0..random.u64(1..12)).map(function).chain([ROOT]).collect();
            let mut place = 0;
            for pair in functions.windows(2) {
                let words = random.i32(1..10);
                place += words;
                thread.define_native(pair[0], thread.frame_of(words));
                thread.store(place - 1, pair[1] + random.u64(1..=FUNCTION_SIZE));
            }
            thread.walk().require(&functions, End::Root);
        }
    }
}

fn any_offset(random: &mut Rng) -> i32 {
    if random.u8(..10) == 0 { random.choice([i32::MIN, i32::MAX]).unwrap() } else { 8 * random.i32(-2..6) }
}

fn any_register(random: &mut Rng, cpu: Cpu) -> Register {
    let other = Register(random.u16(..40));
    random.choice([cpu.stack_pointer(), cpu.stack_pointer(), cpu.frame_pointer(), other]).unwrap()
}

fn any_place(random: &mut Rng, cpu: Cpu) -> Saved {
    match random.u8(..10) {
        0 => Saved::Unchanged,
        1 => Saved::Lost,
        2 => Saved::InRegister(any_register(random, cpu)),
        3 => Saved::AtRegister(any_register(random, cpu), any_offset(random)),
        _ => Saved::AtCfa(any_offset(random)),
    }
}

fn any_rule(random: &mut Rng, cpu: Cpu) -> Option<Rule> {
    let cfa = match random.u8(..8) {
        0 => return None,
        1 => Cfa::Indirect(any_register(random, cpu), any_offset(random), any_offset(random)),
        _ => Cfa::Offset(any_register(random, cpu), any_offset(random)),
    };
    let frame = Frame::new(cfa)
        .with(any_register(random, cpu), any_place(random, cpu))
        .with(cpu.return_address(), any_place(random, cpu));
    Some(Rule::call(cpu, &frame))
}

#[test]
fn whatever_the_rules_each_caller_is_executable_and_further_up_the_stack() {
    const FUNCTIONS: u64 = 6;
    for cpu in CPUS {
        let mut deep_walks = 0;
        for seed in SEEDS {
            let mut random = Rng::with_seed(seed);
            let mut thread = FakeThread::new(cpu);
            thread.registers.insert(cpu.frame_pointer(), thread.address_of(random.i32(0..8)));
            for index in 0..FUNCTIONS {
                let origin = random.choice([CodeOrigin::Jit, CodeOrigin::Binary]).unwrap();
                thread.define(function(index), origin, any_rule(&mut random, cpu));
            }
            for place in 0..128 {
                let value = match random.u8(..8) {
                    0 => random.u64(..),
                    1 | 2 => thread.address_of(random.i32(0..128)),
                    _ => function(random.u64(..FUNCTIONS)) + AFTER_CALL,
                };
                thread.store(place, value);
            }

            let walked = thread.walk();
            let cfas: Vec<u64> = walked.cfas.iter().flatten().copied().collect();
            assert!(cfas.is_sorted_by(|inner, outer| inner < outer), "seed {seed}: {walked:x?}");
            for pc in &walked.addresses {
                assert!(
                    thread.functions.code_at(pc.inside()).origin != CodeOrigin::NotExecutable,
                    "seed {seed}"
                );
            }
            deep_walks += usize::from(walked.addresses.len() >= 3);
        }
        assert!(deep_walks >= 30, "only {deep_walks} walks got far enough to show anything");
    }
}
