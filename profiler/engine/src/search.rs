//! Finds the caller of generated code that has no rule and no frame pointer, by a search of the stack.
//!
//! Such code runs in the frame of a *host*: an interpreter that has jumped to it, or an entry stub. The host's
//! return address is somewhere above. So are stale ones, in slots that the code has not written. A word is taken if
//!
//! - a call comes before it, and before each return address from there to the root;
//! - the call can have led to generated code: it is indirect, or its callee jumps to computed addresses from a
//!   frame that fits;
//! - no sample at the same instruction has shown that the frame is larger;
//! - other samples have found the same call, and had no other host to choose from, or only a distant one.

use std::rc::Rc;

use jitperf_cfi::{Cfa, Cpu, Frame, Saved};
use jitperf_code::ModuleId;
use jitperf_unwind::{End, Memory, Registers, Rule, StackCopy, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::location::PrecedingCall;
use crate::stack::ProcessAt;
use crate::{LocatedCode, Location};

/// No frame of generated code is taken to be larger.
const REACH: u64 = 4096;
/// A host's frame that is no further up than this may be the one that the code runs in.
const NEARBY: u64 = 256;
/// A chain that is cut short is believed from this length on.
const CONVINCING: usize = 8;
/// How many samples must have found a call in spite of a distant host.
const QUORUM: u8 = 32;
const MOST_REMEMBERED: usize = 100_000;

/// What the searches in one process have shown.
#[derive(Default)]
pub(crate) struct Evidence {
    /// By function, its frame when it jumps to a computed address. The rule is the largest, of several.
    hosts: FxHashMap<(ModuleId, u64), Option<Frame>>,
    /// By instruction, how far above the stack pointer the return address is at least.
    distances: FxHashMap<u64, u64>,
    /// The calls that some sample has found beyond doubt.
    clear_calls: FxHashSet<u64>,
    /// By call, how many have found it with only distant hosts above.
    votes: FxHashMap<u64, u8>,
    /// The calls that have been seen to call native code, and so to leave stale return addresses.
    native_calls: FxHashSet<u64>,
}

impl Evidence {
    /// Learns from the innermost frames of a sample, once there has been a search.
    #[inline]
    pub(crate) fn note(&mut self, frames: &[Rc<Location>]) {
        const INNERMOST: usize = 8;
        for pair in frames.windows(2).take(if self.hosts.is_empty() { 0 } else { INNERMOST }) {
            if matches!(pair[0].code, LocatedCode::Native(..)) {
                let call = pair[1].address.wrapping_add(1);
                self.native_calls.extend((self.native_calls.len() < MOST_REMEMBERED).then_some(call));
            }
        }
    }

    /// Code may have been replaced.
    pub(crate) fn forget_distances(&mut self) {
        if !self.distances.is_empty() {
            self.distances = FxHashMap::default();
        }
    }
}

/// How likely it is that the code runs in the frame of a host further up, and all before that is stale.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    NoOtherHost,
    DistantHost,
    NearbyHost,
    /// That host is known to run generated code, or the call to run native code.
    Rival,
}

pub(crate) struct FoundCaller {
    /// The generated code, with a rule that leads to the host's caller.
    pub(crate) location: Rc<Location>,
    pub(crate) host: Option<Rc<Location>>,
}

pub(crate) struct CallerSearch<'a, 'b> {
    pub(crate) location: &'a Location,
    pub(crate) registers: Registers,
    pub(crate) copy: &'a StackCopy<'a>,
    pub(crate) moment: &'a mut ProcessAt<'b>,
}

impl CallerSearch<'_, '_> {
    pub(crate) fn run(mut self) -> Option<FoundCaller> {
        let (cpu, start) = (self.registers.arch.cpu, self.registers.stack_pointer());
        // Elsewhere the return address does not show where its frame ends.
        if !self.registers.arch.frame_record_is_topmost {
            return None;
        }
        let address = self.location.address;
        let least = self.evidence().distances.get(&address).copied().unwrap_or(0);
        let slots = (least..REACH).step_by(cpu.word_size().into());
        let copy = self.copy;
        let mut words = slots.map_while(|at| Some((at, copy.word(start + at, cpu.word_size()).ok()?)));
        let (distance, call, found, doubt) = words.find_map(|(distance, word)| {
            let (found, doubt) = self.candidate(cpu, distance, word)?;
            Some((distance, word, found, doubt))
        })?;
        let evidence = self.evidence();
        if evidence.distances.len() >= MOST_REMEMBERED {
            evidence.forget_distances();
        }
        evidence.distances.insert(address, distance);
        let votes = evidence.votes.entry(call).or_default();
        let is_confirmed = evidence.clear_calls.contains(&call) || (*votes >= QUORUM && doubt < Doubt::Rival);
        *votes = votes.saturating_add((doubt == Doubt::DistantHost).into());
        evidence.clear_calls.extend((doubt == Doubt::NoOtherHost).then_some(call));
        is_confirmed.then_some(found)
    }

    fn evidence(&mut self) -> &mut Evidence {
        &mut self.moment.process.evidence
    }

    /// What `word` would mean if it were the return address.
    fn candidate(&mut self, cpu: Cpu, distance: u64, word: u64) -> Option<(FoundCaller, Doubt)> {
        self.moment.process.mappings.get(word).filter(|mapping| mapping.executable)?;
        let caller = self.moment.locate(word.wrapping_sub(1));
        let (word_size, size) = (i32::from(cpu.word_size()), distance as i32 + i32::from(cpu.word_size()));
        // The code may have overwritten the frame pointer after it has saved that.
        let unknown =
            [Frame::entry(cpu).with(cpu.frame_pointer(), Saved::AtCfa(-2 * word_size)), Frame::entry(cpu)];
        let (host, frames) = match (&caller.code, caller.call(cpu)) {
            (LocatedCode::Native(..), PrecedingCall::Indirect) => (None, unknown.to_vec()),
            (LocatedCode::Native(..), PrecedingCall::Direct(target)) if self.is_plt_entry(cpu, target) => {
                (None, unknown.to_vec())
            }
            (LocatedCode::Native(..), PrecedingCall::Direct(target)) => {
                let callee = self.moment.locate(target);
                let frame = self.frame_as_host(&callee).filter(|frame| size_of(cpu, frame) <= size)?;
                // A function that ends in such a jump is gone from the stack.
                if size_of(cpu, &frame) > word_size {
                    (Some(callee), vec![frame])
                } else {
                    (None, unknown.to_vec())
                }
            }
            _ => return None,
        };
        frames.into_iter().find_map(|mut frame| {
            frame.cfa = Cfa::Offset(cpu.stack_pointer(), size);
            let location = Rc::new(self.location.with_rule(Rule::call(cpu, &frame)));
            let doubt = self.check_chain(cpu, &location)?;
            Some((
                FoundCaller { location, host: host.clone() },
                if host.is_some() { Doubt::NoOtherHost } else { doubt },
            ))
        })
    }

    /// Whether the code there jumps on at once.
    fn is_plt_entry(&mut self, cpu: Cpu, address: u64) -> bool {
        /// The jump may follow an `endbr`.
        const LATEST: u32 = 4;
        let location = self.moment.locate(address);
        let code = location.module().and_then(|(module, at)| Some((at, module.code_around(at)?)));
        let head = code.and_then(|(at, (start, code))| code.get((at - start) as usize..)).unwrap_or_default();
        jitperf_infer::open_jumps(cpu, &head[..head.len().min(16)]).first().is_some_and(|&at| at <= LATEST)
    }

    /// Gives nothing if the chain is not a possible one.
    fn check_chain(&mut self, cpu: Cpu, location: &Rc<Location>) -> Option<Doubt> {
        let (start, mut chain) = (self.registers.stack_pointer(), Vec::new());
        self.moment.next = Some(Rc::clone(location));
        let end = walk(self.registers, self.copy, self.moment, 1024, |frame| {
            chain.push((frame.code.0, frame.registers.stack_pointer() - start, frame.by_frame_pointer));
        });
        // Generated code further up needs a search of its own.
        let native = chain[1..].iter().take_while(|link| !link.0.is_generated()).count();
        let callers = &chain[1..=native];
        let is_long_enough = end == End::Root
            || (end == End::Cut && native >= CONVINCING)
            || chain
                .get(native + 1)
                .is_some_and(|link| native >= 2 && link.0.call(cpu) != PrecedingCall::Absent);
        let is_sound =
            |link: &(Rc<Location>, u64, bool)| !link.2 && link.0.call(cpu) != PrecedingCall::Absent;
        if !is_long_enough || !callers.iter().all(is_sound) {
            return None;
        }
        let mut doubt = Doubt::NoOtherHost;
        for (index, (location, distance, _)) in
            callers.iter().enumerate().take_while(|(_, link)| link.1 <= REACH)
        {
            if self.frame_as_host(location).is_none_or(|frame| size_of(cpu, &frame) <= cpu.word_size().into())
            {
                continue;
            } else if index == 0 {
                // The caller is a host itself, so both readings give the same frames.
                break;
            }
            let (evidence, call) = (self.evidence(), |index| {
                callers.get(index).map(|it: &(Rc<Location>, _, _)| it.0.address + 1)
            });
            let is_rival = call(index + 1).is_some_and(|call| evidence.clear_calls.contains(&call))
                || call(0).is_some_and(|call| evidence.native_calls.contains(&call));
            let nearness = if *distance <= NEARBY { Doubt::NearbyHost } else { Doubt::DistantHost };
            doubt = doubt.max(if is_rival { Doubt::Rival } else { nearness });
        }
        Some(doubt)
    }

    fn frame_as_host(&mut self, location: &Location) -> Option<Frame> {
        let (arch, (module, offset)) = (self.registers.arch, location.module()?);
        let (start, code) = module.code_around(offset).filter(|_| !location.is_generated())?;
        let find = || {
            let jumps = jitperf_infer::open_jumps(arch.cpu, code).into_iter();
            let frames = jumps.filter_map(|at| Some(module.rule_at(arch, start + u64::from(at))?.frame()));
            frames.max_by_key(|frame| size_of(arch.cpu, frame))
        };
        *self.evidence().hosts.entry((module.id(), start)).or_insert_with(find)
    }
}

/// With the return address. Of a frame with a frame pointer, only the saved registers are known.
fn size_of(cpu: Cpu, frame: &Frame) -> i32 {
    match frame.cfa {
        Cfa::Offset(base, size) if base == cpu.stack_pointer() => size,
        _ => frame
            .saved()
            .map(|(_, saved)| if let Saved::AtCfa(at) = saved { -at } else { 0 })
            .max()
            .unwrap_or(0),
    }
}
