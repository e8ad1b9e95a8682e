//! Tells which native functions may jump to generated code, and how large their frames are when they do.

use jitperf_cfi::{Cfa, Cpu, Frame, Saved};
use jitperf_code::Module;
use jitperf_unwind::Arch;

use super::evidence::NativeFunctionId;
use crate::{Location, ProcessAt};

/// An interpreter in assembly is many small functions that jump to one another. So many of them are examined.
const MOST_PARTS: usize = 32;

/// The largest frame from which the function around `location` jumps to a computed address, if it does. The jump may be
/// in other code that the function goes on in.
pub(super) fn frame_as_host(location: &Location, arch: &Arch, process: &mut ProcessAt<'_>) -> Option<Frame> {
    if location.is_generated() {
        return None;
    }
    let (module, offset) = location.module()?;
    let (start, _) = module.code_around(offset)?;
    let known = process.process.evidence.host_frames.entry(NativeFunctionId { module: module.id(), start });
    *known.or_insert_with(|| {
        let frames = frames_at_open_jumps(module, start, arch);
        frames.into_iter().max_by_key(|frame| size_of_frame(frame, arch.cpu))
    })
}

fn frames_at_open_jumps(module: &dyn Module, function: u64, arch: &Arch) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut parts = vec![function];
    let mut examined = 0;
    while let Some((start, code)) = parts.get(examined).and_then(|&part| module.code_around(part)) {
        examined += 1;
        for jump in jitperf_infer::open_jumps(arch.cpu, code) {
            frames.extend(module.rule_at(arch, start + u64::from(jump)).map(|rule| rule.frame()));
        }
        for target in continuations_in_frame(module, start, code, arch) {
            if let Some((part, _)) = module.code_around(target)
                && parts.len() < MOST_PARTS
                && !parts.contains(&part)
            {
                parts.push(part);
            }
        }
    }
    frames
}

/// Where a function goes on with its frame still in place. After a tail call it is gone from the stack, and so is no host.
fn continuations_in_frame(module: &dyn Module, start: u64, code: &[u8], arch: &Arch) -> Vec<u64> {
    let has_frame = |address| {
        let rule = module.rule_at(arch, address);
        rule.is_some_and(|rule| size_of_frame(&rule.frame(), arch.cpu) > arch.cpu.word_size().into())
    };
    let all = jitperf_infer::continuations(arch.cpu, code, start);
    all.into_iter()
        .filter(|continuation| has_frame(continuation.from))
        .map(|continuation| continuation.to)
        .collect()
}

/// Whether the function at `location` may come to generated code by a way that [`frame_as_host`] does not know. It can if its
/// code is not at hand, or if it goes on elsewhere with its frame in place.
pub(super) fn may_be_hidden_host(location: &Location, arch: &Arch) -> bool {
    let Some((module, offset)) = location.module() else { return true };
    let Some((start, code)) = module.code_around(offset) else { return true };
    !continuations_in_frame(module, start, code, arch).is_empty()
}

/// Whether the code at `location` jumps on at once.
pub(super) fn is_plt_entry(location: &Location, cpu: Cpu) -> bool {
    const ENTRY_SIZE: usize = 16;
    /// The jump may follow an `endbr` of this size.
    const LATEST_JUMP: u32 = 4;

    let Some((module, offset)) = location.module() else { return false };
    let Some((start, code)) = module.code_around(offset) else { return false };
    let Some(code) = code.get((offset - start) as usize..) else { return false };
    let entry = &code[..code.len().min(ENTRY_SIZE)];
    jitperf_infer::open_jumps(cpu, entry).first().is_some_and(|&jump| jump <= LATEST_JUMP)
}

/// The size in bytes, with the return address. Of a frame with a frame pointer, only the saved registers are known.
pub(super) fn size_of_frame(frame: &Frame, cpu: Cpu) -> i32 {
    if let Cfa::Offset(base, size) = frame.cfa
        && base == cpu.stack_pointer()
    {
        return size;
    }
    let depths = frame.saved().map(|(_, saved)| if let Saved::AtCfa(offset) = saved { -offset } else { 0 });
    depths.max().unwrap_or(0)
}
