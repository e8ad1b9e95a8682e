//! A VM that has declared its frames to the agent.

use jitperf_declaration::Declaration;
use jitperf_declaration::published::{self, Published, ROOTS_IN_A_BLOCK, WORDS, WORDS_IN_A_SLOT};
use jitperf_sampler::{AddressSpace, SampledThread, WalkRefusal};

use crate::{Chain, Chains, Description, Frame, FrameFunction, Function, Memory, Thread, Vm, VmTraits};

/// So many blocks have room for 40,000 threads.
const MOST_BLOCKS: usize = 1000;
/// No release's declaration will be longer.
const MOST_WORDS: u64 = 512;

pub struct DeclaredVm {
    published: Published,
    /// The address of the section that leads to the roots.
    section: u64,
    found_at: u64,
}

impl DeclaredVm {
    /// Reads the declaration that a process's copy of the [section](published::SECTION) leads to. `None` if the process
    /// has not declared anything.
    pub fn identify(space: &AddressSpace, section: u64) -> Option<Result<Self, WalkRefusal>> {
        let address = space.word(section, published::DECLARATION_AT).filter(|&address| address != 0)?;
        Some(read(space, address).map(|published| Self {
            published,
            section,
            found_at: jitperf_sampler::now(),
        }))
    }

    /// Returns 0 if the thread has no root.
    fn root_of(&self, memory: &mut Memory, thread: SampledThread) -> Option<u64> {
        let mut block = memory.word(self.section, published::FIRST_BLOCK_AT)?;
        for _ in 0..MOST_BLOCKS {
            if block == 0 {
                return Some(0);
            }
            for index in 0..ROOTS_IN_A_BLOCK {
                let slot = block.checked_add((8 + 8 * WORDS_IN_A_SLOT * index) as u64)?;
                let pthread_self = memory.word(slot, 0)?;
                if pthread_self != 0 && thread.is(pthread_self, memory.word(slot, 8)?) {
                    return memory.word(slot, 16);
                }
            }
            block = memory.word(block, 0)?;
        }
        None
    }
}

fn read(space: &AddressSpace, address: u64) -> Result<Published, WalkRefusal> {
    let word = |index: u64| space.word(address, 8 * index).ok_or(WalkRefusal::Unreadable);
    let mut words = [0; WORDS];
    for (index, room) in (0..).zip(&mut words) {
        *room = word(index)?;
    }
    for index in WORDS as u64..words[0].min(MOST_WORDS) {
        if word(index)? != 0 {
            return Err(WalkRefusal::Unknown(
                "its declaration has a field that is newer than this jitperf".into(),
            ));
        }
    }
    published::decode(&words).map_err(|fault| WalkRefusal::Unknown(fault.into()))
}

impl Vm for DeclaredVm {
    fn declaration(&self) -> &Declaration {
        &self.published.declaration
    }

    fn traits(&self) -> VmTraits {
        VmTraits {
            runtime: "",
            found_at: self.found_at,
            pointer_size: self.published.pointer_size,
            always_has_position: false,
            // Nothing tells an index from any other small number in a register.
            keeps_position_in_register: self.declaration().position_scale == 0,
            has_one_root: false,
        }
    }

    fn find_chains(&self, memory: &mut Memory, thread: &mut Thread, chains: &mut Chains) -> Option<()> {
        let declaration = self.declaration();
        let mut coroutine = self.root_of(memory, thread.id)?;
        if coroutine != 0 && declaration.coroutine.is_set() {
            coroutine = memory.follow(&declaration.coroutine, coroutine)?;
        }
        while coroutine != 0 {
            chains.push(Chain::of(declaration, memory, coroutine)?)?;
            if !declaration.resumer.is_set() {
                break;
            }
            coroutine = memory.follow(&declaration.resumer, coroutine)?;
        }
        Some(())
    }

    fn function_of(&self, _: &mut Memory, _: Frame) -> Option<FrameFunction> {
        Some(FrameFunction::Logged)
    }

    /// Only a decoded function needs a description.
    fn describe(&self, _: &mut Memory, _: &Function, _: &mut Description) -> Option<()> {
        None
    }
}
