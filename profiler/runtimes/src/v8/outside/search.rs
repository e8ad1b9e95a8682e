//! Searches one stack for code that the engine has not been told of.

use std::collections::BTreeMap;

use jitperf_sampler::{AddressSpace, LONGEST_STACK, SampleMoment, SampledThread};
use jitperf_v8::{BytecodeSizes, Code, CodeKind, Heap, Scripts};
use rustc_hash::FxHashMap;

use super::ProcessFiles;
use super::dump::DumpWriter;
use super::mappings::Mappings;

/// In nanoseconds. Code that a stack has held cannot be collected, and its place be filled again, within so short a time.
const TRUSTED_FOR: u64 = 10_000_000;
/// An address at which no code has been found is left alone for so long.
const IGNORED_FOR: u64 = 100_000_000;
/// Bounds the memory for a process that goes on making code and threads.
const MOST_REMEMBERED: usize = 200_000;
const MOST_ISOLATES: usize = 256;

/// The words of an interpreted or a baseline frame, from its bytecode up to its return address.
const FRAME_WORDS: usize = 6;
/// The innermost frames of a stack are taken to have so many words.
const NEARBY_WORDS: usize = 96;

pub(super) struct CodeSearch {
    heap: Heap,
    sizes: Option<BytecodeSizes>,
    files: ProcessFiles,
    mappings: Mappings,
    /// By tid, since each of Node's isolates has a thread of its own.
    scripts: FxHashMap<u32, Scripts>,
    /// By the pointer that a frame holds.
    bytecode: FxHashMap<u64, KnownBytecode>,
    /// By the first instruction.
    machine_code: BTreeMap<u64, KnownCode>,
    /// When each word was last looked up in vain.
    misses: FxHashMap<u64, u64>,
}

struct KnownBytecode {
    shared: u64,
    identity: [u64; 2],
    checked_at: u64,
}

struct KnownCode {
    code: Code,
    checked_at: u64,
}

/// The state of one search.
struct Pass<'a> {
    time: u64,
    stack: &'a [u64],
    scripts: Scripts,
    dump: DumpWriter,
}

impl CodeSearch {
    pub(super) fn new(heap: Heap, sizes: Option<BytecodeSizes>, files: ProcessFiles) -> Self {
        Self {
            heap,
            sizes,
            files,
            mappings: Mappings::default(),
            scripts: FxHashMap::default(),
            bytecode: FxHashMap::default(),
            machine_code: BTreeMap::new(),
            misses: FxHashMap::default(),
        }
    }

    pub(super) fn forget_what_was_sent(&mut self) {
        self.bytecode.clear();
        self.machine_code.clear();
        self.misses.clear();
    }

    /// Returns a jitdump of the new code, if there is any.
    pub(super) fn run(
        &mut self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
    ) -> Option<Vec<u8>> {
        let SampleMoment { time, instruction_pointer, stack_pointer } = moment;
        if self.bytecode.len() + self.machine_code.len() + self.misses.len() > MOST_REMEMBERED {
            self.forget_what_was_sent();
        }
        if self.scripts.len() > MOST_ISOLATES {
            self.scripts.clear();
        }
        self.heap.space = space;
        self.mappings.cover(thread.pid, instruction_pointer, stack_pointer, time);
        let stack = self.read_stack(stack_pointer)?;
        let extent = stack_pointer..stack_pointer + 8 * stack.len() as u64;

        let scripts = self.scripts.remove(&thread.tid).unwrap_or_default();
        let mut pass = Pass { time, stack: &stack, scripts, dump: DumpWriter::new(thread) };
        for &[bytecode, argument_count, function, context, saved_frame_pointer, return_address] in
            stack.array_windows::<FRAME_WORDS>()
        {
            let is_function_frame = extent.contains(&saved_frame_pointer)
                && function & context & 1 == 1
                && argument_count >> 16 == 0;
            if is_function_frame {
                self.mappings.cover_return_address(thread.pid, return_address, time);
                self.find_bytecode(function, bytecode, &mut pass);
            }
        }
        // Baseline code does not lead to its function, so it comes after the frames that do.
        for &address in [instruction_pointer].iter().chain(&stack) {
            if self.mappings.is_generated_code(address) {
                self.find_machine_code(address, &mut pass);
            }
        }
        self.scripts.insert(thread.tid, pass.scripts);
        pass.dump.finish()
    }

    fn read_stack(&self, stack_pointer: u64) -> Option<Vec<u64>> {
        let size = (self.mappings.end_of_stack(stack_pointer)? - stack_pointer).min(LONGEST_STACK as u64);
        let mut bytes = vec![0; size as usize];
        self.heap.space.read([(stack_pointer, &mut bytes[..])])?;
        Some(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
    }

    /// `bytecode` is what the frame has in that slot. In an optimised frame it may be anything.
    fn find_bytecode(&mut self, function: u64, bytecode: u64, pass: &mut Pass<'_>) -> Option<()> {
        let known = self.bytecode.get_mut(&bytecode);
        if bytecode & 1 == 0 || known.as_ref().is_some_and(|known| is_fresh(known.checked_at, pass.time)) {
            return None;
        }
        let shared = self.heap.shared_of_frame(function, bytecode)?;
        let identity = self.heap.identity_of(shared)?;
        if known.is_none_or(|known| known.shared != shared || known.identity != identity) {
            let function = pass.scripts.function(&mut self.heap, shared, &self.files)?;
            pass.dump.add_bytecode(bytecode, &function.logged_name('~'));
        }
        self.bytecode.insert(bytecode, KnownBytecode { shared, identity, checked_at: pass.time });
        Some(())
    }

    fn find_machine_code(&mut self, address: u64, pass: &mut Pass<'_>) -> Option<()> {
        let last_before = self.machine_code.range_mut(..=address).next_back().map(|(_, known)| known);
        if let Some(known) = last_before.filter(|known| address - known.code.start <= known.code.size.into())
            && (is_fresh(known.checked_at, pass.time) || known.check(&mut self.heap, pass.time))
        {
            return None;
        }
        if self.misses.get(&address).is_some_and(|&time| pass.time.saturating_sub(time) < IGNORED_FOR) {
            return None;
        }
        let Some(code) = self.heap.code_around(address) else {
            self.misses.insert(address, pass.time);
            return None;
        };
        self.describe(&code, pass)?;
        let overwritten = code.start..code.start + u64::from(code.size);
        self.machine_code.extract_if(overwritten, |_, _| true).for_each(drop);
        self.machine_code.insert(code.start, KnownCode { code, checked_at: pass.time });
        Some(())
    }

    fn describe(&mut self, code: &Code, pass: &mut Pass<'_>) -> Option<()> {
        let shared = match code.kind {
            CodeKind::Baseline => {
                let bytecode = self.heap.bytecode_of_baseline(code)?;
                let known = self.bytecode.get(&bytecode).map(|known| known.shared);
                let known = known.filter(|&shared| self.heap.bytecode_of(shared) == Some(bytecode));
                // Code that has not made its frame yet has its function only among its caller's values.
                let mut nearby = pass.stack.iter().take(NEARBY_WORDS);
                known.or_else(|| nearby.find_map(|&word| self.heap.shared_of_frame(word, bytecode)))?
            }
            CodeKind::Maglev | CodeKind::TurboFan => self.heap.shared_of_optimised(code)?,
            CodeKind::RegExp => return self.add_stub("RegExp:(compiled)", code, pass),
            CodeKind::Builtin => return self.add_stub("Builtin:InterpreterEntryTrampoline", code, pass),
            CodeKind::Other => return self.add_stub("Stub:(wrapper)", code, pass),
        };
        let source =
            pass.scripts.source_of(&mut self.heap, code, shared, self.sizes.as_ref(), &self.files)?;
        let instructions = self.heap.instructions_of(code)?;
        pass.dump.add_lines(code.start, &source);
        pass.dump.add_code(code.start, source.name(), &instructions);
        Some(())
    }

    fn add_stub(&self, name: &str, code: &Code, pass: &mut Pass<'_>) -> Option<()> {
        pass.dump.add_code(code.start, name, &self.heap.instructions_of(code)?);
        Some(())
    }
}

impl KnownCode {
    /// Returns whether the same code is still there.
    fn check(&mut self, heap: &mut Heap, time: u64) -> bool {
        let is_same = heap.code_at(self.code.start) == Some(self.code);
        if is_same {
            self.checked_at = time;
        }
        is_same
    }
}

fn is_fresh(checked_at: u64, time: u64) -> bool {
    time.saturating_sub(checked_at) < TRUSTED_FOR
}
