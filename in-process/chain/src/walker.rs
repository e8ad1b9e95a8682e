//! One walk: finds the thread's chains, checks their frames, and sends the messages.
//!
//! A thread may be stopped between any two instructions. So its innermost frame may be half made or half gone, and is left
//! out if it fails a check. If any other frame fails one, the whole walk is dropped.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use jitperf_sampler::{
    AddressSpace, ChainStyle, CodeHeader, EPOCH, MOST_ENTRIES, MessageBuilder, NO_OFFSET, SampleMoment,
    SampledThread, SendMessage, WalkEntry, WalkOutcome, Walker,
};
use rustc_hash::FxBuildHasher;

use crate::links::Links;
use crate::{Chains, Description, Frame, FrameFunction, Function, Memory, Thread, Vm};

const REMEMBERED_THREADS: usize = 256;
const REMEMBERED_IDS: usize = 1 << 14;

/// The [`Walker`] for any [`Vm`].
pub struct ChainWalker<V> {
    chains: Chains,
    links: Links,
    frames: FrameReader,
    entries: Vec<WalkEntry>,
    /// A hash table by thread id, in which one thread may displace another.
    threads: Vec<Thread>,
    vm: PhantomData<fn(&V)>,
}

/// Turns frames into entries, and describes each function to the engine at first sight.
struct FrameReader {
    memory: Memory,
    /// A part of every id. When it changes, all functions get new ids and are described again.
    salt: u64,
    /// The ids whose descriptions have been sent, in a hash table in which one id may displace another.
    described: Vec<u64>,
    description: Description,
    message: MessageBuilder,
}

/// What a frame has turned out to be.
enum Reading {
    Native,
    Detached,
    Interpreted(WalkEntry),
}

impl<V> Default for ChainWalker<V> {
    fn default() -> Self {
        let frames = FrameReader {
            memory: Memory::default(),
            salt: 0,
            described: vec![0; REMEMBERED_IDS],
            description: Description::new(),
            message: MessageBuilder::default(),
        };
        Self {
            chains: Chains::new(),
            links: Links::new(),
            frames,
            entries: Vec::with_capacity(MOST_ENTRIES),
            threads: vec![Thread::default(); REMEMBERED_THREADS],
            vm: PhantomData,
        }
    }
}

impl<V: Vm> Walker for ChainWalker<V> {
    type Interpreter = V;

    fn walk(
        &mut self,
        vm: &V,
        space: AddressSpace,
        id: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        let traits = vm.traits();
        let slot = id.tid as usize % REMEMBERED_THREADS;
        let mut thread = self.threads[slot];
        if thread.id != id || thread.vm_found_at != traits.found_at {
            thread = Thread::new(id, traits.found_at);
        }
        if moment.is_right_after(thread.moment) {
            send(self.frames.message.walk_between(id.tid, thread.moment, moment.time));
            return;
        }

        thread.moment = moment;
        self.frames.memory.begin_walk(space, traits.pointer_size);
        self.frames.salt = FxBuildHasher.hash_one((id.pid, traits.found_at, moment.time / EPOCH));
        self.entries.clear();
        self.entries.push(WalkEntry::Style(ChainStyle {
            dispatch_loop: vm.declaration().dispatch_loop,
            position_is_next: vm.declaration().position_is_next,
            keeps_position_in_register: traits.keeps_position_in_register,
            may_be_of_another_thread: traits.has_one_root && id.tid != id.pid,
        }));
        let outcome = self.read_chains(vm, &mut thread, send).unwrap_or(WalkOutcome::Dropped);
        if outcome == WalkOutcome::Dropped {
            self.entries.truncate(1);
        }

        thread.moment.time = jitperf_sampler::now();
        self.threads[slot] = thread;
        let message = &mut self.frames.message;
        message.start_walk(id.tid, moment, thread.moment.time, outcome);
        for &entry in &self.entries {
            message.add_entry(entry);
        }
        send(message.finish());
    }
}

impl<V: Vm> ChainWalker<V> {
    /// Adds the entries of all of the thread's frames.
    fn read_chains(
        &mut self,
        vm: &V,
        thread: &mut Thread,
        send: &mut SendMessage<'_>,
    ) -> Option<WalkOutcome> {
        let Self { chains, links, frames, entries, .. } = self;
        chains.clear();
        vm.find_chains(&mut frames.memory, thread, chains)?;
        let is_entry = &vm.declaration().is_entry;
        let mut is_innermost = true;
        for &mut chain in chains.as_mut_slice() {
            links.follow(vm, &mut frames.memory, chain)?;
            let mut starts_run = true;
            let mut callee = 0;
            for &address in &links.frames {
                if entries.len() + 2 > MOST_ENTRIES {
                    return Some(WalkOutcome::Cut);
                }
                let entry = match frames.read(vm, Frame { address, coroutine: chain.coroutine, callee }, send)
                {
                    Some(Reading::Interpreted(entry)) => Some(entry),
                    Some(Reading::Native) => None,
                    Some(Reading::Detached) => return Some(WalkOutcome::Detached),
                    None if is_innermost => None,
                    None => return None,
                };
                let ends_run = frames.memory.holds(is_entry, address).unwrap_or(true);
                // A run without any interpreted frame may have a dispatch loop all the same.
                if starts_run && (entry.is_some() || ends_run) {
                    entries.push(WalkEntry::Run(address));
                    starts_run = false;
                }
                entries.extend(entry);
                starts_run |= ends_run;
                is_innermost = false;
                callee = address;
            }
            if links.is_cut {
                return Some(WalkOutcome::Cut);
            }
        }
        Some(WalkOutcome::Whole)
    }
}

impl FrameReader {
    /// Returns `None` if the frame fails a check.
    fn read(&mut self, vm: &impl Vm, frame: Frame, send: &mut SendMessage<'_>) -> Option<Reading> {
        let declaration = vm.declaration();
        if self.memory.holds(&declaration.is_native, frame.address) == Some(true) {
            return Some(Reading::Native);
        }
        let position = self.memory.follow(&declaration.position, frame.address)?;
        let entry = match vm.function_of(&mut self.memory, frame)? {
            FrameFunction::Absent => return Some(Reading::Native),
            FrameFunction::Detached => return Some(Reading::Detached),
            FrameFunction::Logged if declaration.bytecode.is_set() => {
                let start = self.memory.follow(&declaration.bytecode, frame.address)?;
                let offset = match declaration.position_scale {
                    0 => position.wrapping_sub(start),
                    scale => position.saturating_mul(scale.into()),
                };
                WalkEntry::InLoggedCode { start, offset: offset.min(NO_OFFSET.into()) as u32 }
            }
            FrameFunction::Logged => WalkEntry::AtLoggedPosition(position),
            FrameFunction::Decoded(function) => {
                let offset = match position.checked_sub(function.start) {
                    Some(offset) if offset <= function.size.into() => (offset as u32).min(NO_OFFSET),
                    _ if vm.traits().always_has_position => return None,
                    _ => NO_OFFSET,
                };
                WalkEntry::Frame { code: self.id_of(vm, &function, send)?, offset }
            }
        };
        Some(Reading::Interpreted(entry))
    }

    /// Describes the function, unless that has been done.
    fn id_of(&mut self, vm: &impl Vm, function: &Function, send: &mut SendMessage<'_>) -> Option<u64> {
        let Function { start, size, first_line, marks, structure: _ } = *function;
        let id = FxBuildHasher.hash_one((self.salt, start, size, first_line, marks));
        let slot = id as usize % REMEMBERED_IDS;
        if self.described[slot] != id {
            self.description.clear();
            vm.describe(&mut self.memory, function, &mut self.description)?;
            let runtime = vm.traits().runtime;
            let header = CodeHeader {
                id,
                runtime,
                start,
                size,
                first_line: first_line as i32,
                ..CodeHeader::default()
            };
            self.description.write(header, &mut self.message);
            send(self.message.finish())?;
            self.described[slot] = id;
        }
        Some(id)
    }
}
