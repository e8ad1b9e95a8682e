//! One ELF file with the JIT functions that a debugger needs now. A file for every function would take it minutes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jitperf_code::ElfParts;
use jitperf_engine::{LocatedCode, Placement, StillProcess};
use jitperf_genelf::ElfFunction;
use jitperf_profile::ReadOptions;
use jitperf_record::clock;

use crate::core::SavedProcess;
use crate::cpu::word_at;
use crate::running::RunningProcess;

/// What a debugger has opened.
pub enum Debuggee {
    /// A process that it has stopped.
    Process(u32),
    /// A core file.
    Core(PathBuf),
}

/// What the debugger's script needs to know beside the file.
pub struct Written {
    /// The return addresses in the stacks for which neither the file nor a binary has a rule.
    pub without_rules: Vec<u64>,
    /// The functions whose bytecode the stacks point to, by those pointers. They have no machine code for the file.
    pub interpreted: BTreeMap<u64, String>,
    /// What is missing.
    pub warnings: Vec<String>,
}

/// Writes to `output` the functions that some word of `stacks` points into, and those whose names or files contain one of
/// `patterns`. Writes nothing if there is no such function.
pub fn write_symbols(
    debuggee: &Debuggee,
    options: &ReadOptions,
    stacks: &[u8],
    patterns: &[String],
    output: &Path,
) -> Result<Written> {
    let (mut process, warnings) = match debuggee {
        Debuggee::Process(pid) => {
            let mut running = RunningProcess::open(*pid, options)?;
            running.read_code(clock::now())?;
            (running.still, Vec::new())
        }
        Debuggee::Core(path) => {
            let saved = SavedProcess::open(path, options)?;
            (saved.still, saved.warnings)
        }
    };
    let words = distinct_words(&mut process, stacks);
    let wanted = wanted_functions(&mut process, &words, patterns);
    if let Some(elf) = describe(&wanted)? {
        std::fs::write(output, elf).with_context(|| output.display().to_string())?;
    }
    let interpreted =
        words.iter().filter_map(|&word| Some((word, interpreted_at(&mut process, word)?))).collect();
    let without_rules = words.into_iter().filter(|&word| lacks_rule(&mut process, word)).collect();
    Ok(Written { without_rules, interpreted, warnings })
}

/// In ascending order. A process that has logged nothing needs no help, and has none.
fn distinct_words(process: &mut StillProcess, stacks: &[u8]) -> Vec<u64> {
    let Some(first) = process.functions().next() else { return Vec::new() };
    let size = usize::from(first.function.target().word_size());
    let mut words: Vec<_> = stacks.chunks_exact(size).filter_map(|word| word_at(word, 0, size)).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Only V8's frames are known to the script, and its names have a tag.
fn interpreted_at(process: &mut StillProcess, pointer: u64) -> Option<String> {
    let name = process.bytecode_at(pointer)?.function.name().into_owned();
    jitperf_runtimes::that_names(&name).map(|_| name)
}

fn lacks_rule(process: &mut StillProcess, return_address: u64) -> bool {
    let location = process.locate(return_address.wrapping_sub(1));
    match &location.code {
        // A signal's trampoline has no call before it.
        LocatedCode::Native(binary, address) => {
            !binary.has_fde_for(*address) && !binary.has_fde_for(address + 1)
        }
        _ => location.is_unlogged(),
    }
}

/// In ascending order. No two of them overlap.
fn wanted_functions(process: &mut StillProcess, words: &[u64], patterns: &[String]) -> Vec<Placement> {
    // A return address may be the first byte after its function.
    let mut addresses: Vec<_> = words.iter().flat_map(|&word| [word.wrapping_sub(1), word]).collect();
    addresses.sort_unstable();
    addresses.dedup();

    let mut pointed_at = Vec::new();
    for placement in process.functions() {
        let range = placement.range();
        let first = addresses.partition_point(|&address| address < range.start);
        pointed_at.extend(addresses[first..].iter().take_while(|&&address| address < range.end));
        if !patterns.is_empty() && matches(placement, patterns) {
            pointed_at.push(range.start);
        }
    }

    // The process says which of several functions at an address counts.
    let mut by_start = BTreeMap::new();
    for address in pointed_at {
        if let LocatedCode::Jit { placement, .. } = &process.locate(address).code {
            by_start.insert(placement.start, placement.clone());
        }
    }
    let mut wanted = Vec::<Placement>::new();
    for placement in by_start.into_values() {
        // A function that lies in part under a later one has been freed.
        match wanted.last() {
            Some(last) if last.range().end > placement.start && last.time > placement.time => continue,
            Some(last) if last.range().end > placement.start => _ = wanted.pop(),
            _ => {}
        }
        wanted.push(placement);
    }
    wanted
}

fn matches(placement: &Placement, patterns: &[String]) -> bool {
    let function = &placement.function;
    let has_pattern = |text: &str| patterns.iter().any(|pattern| text.contains(pattern));
    has_pattern(&function.name()) || function.lines().iter().any(|line| has_pattern(&line.file))
}

fn describe(placements: &[Placement]) -> Result<Option<Vec<u8>>> {
    let Some(first) = placements.first() else { return Ok(None) };
    let mut parts = Vec::new();
    for Placement { function, .. } in placements {
        parts.push(ElfParts::new(function, function.code(), function.rules()));
    }
    let functions: Vec<ElfFunction<'_>> =
        parts.iter().zip(placements).map(|(parts, placement)| parts.at(placement.start)).collect();
    Ok(Some(jitperf_genelf::write_for_debugger(first.function.target(), &functions)?))
}
