use super::*;

#[test]
fn a_machine_has_a_cpu_for_each_width_of_process() {
    let cpus =
        |name| [false, true].map(|is_32_bit| Machine::named(name).arch(is_32_bit).map(|arch| arch.cpu));
    assert_eq!(cpus("x86_64"), [Some(Cpu::X86_64), Some(Cpu::I686)]);
    assert_eq!(cpus("i686"), [Some(Cpu::I686), Some(Cpu::I686)]);
    assert_eq!(cpus("arm64"), [Some(Cpu::Aarch64), None]);
    assert_eq!(cpus("riscv64"), [None, None]);
}

/// The numbers are those of the kernel's `perf_regs.h`.
#[test]
fn the_kernels_numbers_for_registers_become_dwarfs() {
    for (cpu, pc, stack_pointer, frame_pointer) in
        [(Cpu::X86_64, 8, 7, 6), (Cpu::I686, 8, 7, 6), (Cpu::Aarch64, 32, 31, 29)]
    {
        let registers = Registers::sampled(arch_of(cpu), |number| Some(number.into())).unwrap();
        assert_eq!(registers.pc, CodeAddress::Instruction(pc));
        assert_eq!(registers.stack_pointer(), stack_pointer);
        assert_eq!(registers.get(cpu.frame_pointer()), Some(frame_pointer));
        assert_eq!(registers.get(Register(500)), None);
        for missing in [pc, stack_pointer] {
            let value_of = |number| (u64::from(number) != missing).then_some(1);
            assert!(Registers::sampled(arch_of(cpu), value_of).is_none());
        }
    }
}

#[test]
fn a_32_bit_process_has_only_the_lower_halves_of_registers() {
    let registers = Registers::sampled(arch_of(Cpu::I686), |_| Some(0xffff_ffff_0000_1234)).unwrap();
    assert_eq!((registers.pc.inside(), registers.stack_pointer()), (0x1234, 0x1234));
}

#[test]
fn only_the_first_entry_of_an_aarch64_plt_has_a_frame() {
    let push = 0xa9bf_7bf0_u32.to_le_bytes();
    let plt = [&push[..], &[0; 44]].concat();
    let cfas = [0, 4, 28, 32].map(|offset| (arch_of(Cpu::Aarch64).plt_frame)(&plt, offset).cfa);
    assert_eq!(cfas, [0, 16, 16, 0].map(|size| Cfa::Offset(Cpu::Aarch64.stack_pointer(), size)));
}
