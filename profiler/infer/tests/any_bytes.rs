//! Whatever the bytes, the analysis ends, and its rules lie within the code.

use fastrand::Rng;
use jitperf_cfi::{Cpu, Rules, Unwind};
use jitperf_infer::{MAX_CODE_SIZE, analyse};

/// Instructions that move the stack or pass control, whole or for random bytes to complete.
fn pieces(cpu: Cpu) -> Vec<Vec<u8>> {
    let x86 =
        "55 5d 53 5b c3 c9 4889e5 4889ec 4883ec 4881c4 4829c4 4883e4 ffd0 ffe0 74 75 eb e800000000 8f0424";
    let aarch64 = "fd7bbfa9 fd7bc1a8 fd030091 bf030091 ff4300d1 ffff7f91 ff6320cb c0035fd6 00003fd6 00001fd6 \
                   41000054 a0ffff54 03000014 3f2303d5 e0ff9fd2";
    let bytes = |hex: &str| {
        (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect()
    };
    if cpu == Cpu::Aarch64 { aarch64 } else { x86 }.split_whitespace().map(bytes).collect()
}

#[test]
fn random_code_gets_ordered_rules_within_it() {
    let mut rng = Rng::with_seed(1);
    for cpu in [Cpu::X86_64, Cpu::I686, Cpu::Aarch64] {
        let (pieces, mut with_rules) = (pieces(cpu), 0);
        for _ in 0..3000 {
            let mut code = Vec::new();
            for _ in 0..rng.u8(..60) {
                match rng.u8(..6) {
                    0 => code.extend(rng.u32(..).to_le_bytes()),
                    _ => code.extend(rng.choice(&pieces).unwrap()),
                }
            }
            let producer = Rules::new(cpu, &Unwind::FramePointer, &code, 0).ok().filter(|_| rng.bool());
            let rules = analyse(cpu, &code, rng.u64(..) | u64::MAX << rng.u32(..64), producer.as_ref()).rules;
            assert!(rules.rows().is_sorted_by(|(one, _), (next, _)| one.end <= next.start), "{code:x?}");
            assert!(rules.rows().iter().all(|(bytes, _)| bytes.end as usize <= code.len()), "{code:x?}");
            with_rules += usize::from(producer.is_none() && !rules.rows().is_empty());
        }
        assert!(with_rules > 500, "{cpu:?}: only {with_rules} got rules");
    }
}

#[test]
fn code_past_the_limit_keeps_the_producers_rules() {
    let mut code = vec![0x90; MAX_CODE_SIZE + 1];
    code[1] = 0xc3;
    assert_eq!(analyse(Cpu::X86_64, &code, 0, None).rules, Rules::default());
    assert_ne!(analyse(Cpu::X86_64, &code[1..], 0, None).rules, Rules::default());
    let producer = Rules::new(Cpu::X86_64, &Unwind::Leaf, &code, 0).unwrap();
    assert_eq!(analyse(Cpu::X86_64, &code, 0, Some(&producer)).rules, producer);
}
