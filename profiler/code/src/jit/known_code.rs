//! A perf map has no machine code to derive rules from, but some of its entries are always the same bytes.

use jitperf_cfi::Cpu;

/// `python -X perf` names copies of one short trampoline, which in some versions keeps no frame pointer. It is
/// `sub rsp, 8; call rcx; add rsp, 8; ret`, without and with `endbr64`.
const PYTHON_TRAMPOLINES: [&[u8]; 2] = [
    b"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3",
    b"\xf3\x0f\x1e\xfa\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3",
];

/// The code of a perf map's entry with this name and size, if that is known.
pub(super) fn behind(name: &[u8], size: u32, cpu: Cpu) -> Option<&'static [u8]> {
    if cpu != Cpu::X86_64 || !name.starts_with(b"py::") {
        return None;
    }
    PYTHON_TRAMPOLINES.into_iter().find(|code| code.len() == size as usize)
}
