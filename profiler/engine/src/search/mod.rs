//! Scans the stack for the return address of generated code that has no rule and no frame pointer.
//!
//! Such code runs in the frame of a *host*: an interpreter that has jumped to it, or an entry stub. The host's return
//! address is somewhere above the stack pointer. So are stale return addresses, in slots that the code has not written.
//! A word is accepted only if all of these hold:
//!
//! - It follows a call instruction, and so does every return address from there to the root.
//! - That call can have led to generated code. Either it is indirect, or its callee comes to a jump to a computed
//!   address in a frame that fits below the word.
//! - No word below it reads as the return address of a function that may be a host, although its code does not show that.
//! - It lies in the frame of no other host.
//! - No sample at the same instruction has shown that the frame is larger.
//! - Earlier samples have found the same return address, and had no other host to choose from, or only a distant one.

mod evidence;
mod hosts;

use std::ops::Range;
use std::rc::Rc;

use jitperf_cfi::{Cfa, Cpu, Frame, Saved};
use jitperf_unwind::{End, Memory, Registers, Rule, StackCopy};

pub(crate) use self::evidence::CallerEvidence;
use self::evidence::Doubt;
use self::hosts::{frame_as_host, is_plt_entry, may_be_hidden_host, size_of_frame};
use crate::location::PrecedingCall;
use crate::process_at::WalkStart;
use crate::{Location, ProcessAt};

/// No frame of generated code is taken to have more bytes.
const LARGEST_FRAME: u64 = 4096;
/// A host's frame that is no more bytes up than this may well be the frame that the code runs in.
const NEARBY: u64 = 256;
/// A chain of callers that the end of the stack copy cuts short is believed from this length on.
const CONVINCING_LENGTH: usize = 8;
const MOST_CHECKED_CALLERS: usize = 1024;

pub(crate) struct FoundCaller {
    /// The generated code, with a rule that leads to the host's caller.
    pub(crate) location: Rc<Location>,
    /// `None` if the call does not show which function the host is.
    pub(crate) host: Option<Rc<Location>>,
}

/// Searches for the caller of the code at `location`, whose frame has these registers.
pub(crate) fn find_caller(
    location: &Location,
    registers: Registers,
    stack: &StackCopy<'_>,
    process: &mut ProcessAt<'_>,
) -> Option<FoundCaller> {
    // On other CPUs the return address does not show where its frame ends.
    if !registers.arch.frame_record_is_topmost {
        return None;
    }
    CallerSearch { location, registers, cpu: registers.arch.cpu, stack, process }.run()
}

struct CallerSearch<'a, 'p> {
    location: &'a Location,
    registers: Registers,
    cpu: Cpu,
    stack: &'a StackCopy<'a>,
    process: &'a mut ProcessAt<'p>,
}

/// What a word would mean if it were the return address.
struct ReturnCandidate {
    return_address: u64,
    /// How many bytes the word lies above the stack pointer.
    distance: u64,
    caller: FoundCaller,
    /// The size of the host's frame, if the call shows which function that is.
    host_size: Option<i32>,
    callers: Vec<ChainLink>,
    doubt: Doubt,
}

/// How a call can have led to generated code.
#[expect(clippy::large_enum_variant, reason = "the value is only returned, and never stored")]
enum CalledHost {
    /// The callee jumps to computed addresses from this frame.
    Known {
        function: Rc<Location>,
        frame: Frame,
    },
    Unknown,
}

/// A frame in the chain of callers that follows from a candidate.
struct ChainLink {
    location: Rc<Location>,
    /// How many bytes the frame lies above that of the generated code.
    distance: u64,
    by_frame_pointer: bool,
}

impl CallerSearch<'_, '_> {
    fn run(mut self) -> Option<FoundCaller> {
        let instruction = self.location.address;
        let word_size = self.cpu.word_size();
        let least_distance = self.evidence().least_distance(instruction);
        for distance in (least_distance..LARGEST_FRAME).step_by(word_size.into()) {
            let word = self.stack.word(self.registers.stack_pointer() + distance, word_size).ok()?;
            let Some(candidate) = self.candidate(word, distance) else { continue };
            if self.has_hidden_host_below(least_distance..distance) {
                return None;
            }
            let candidate = self.settle_with_covering_host(candidate)?;
            let time = self.process.time;
            let evidence = self.evidence();
            evidence.set_least_distance(instruction, candidate.distance);
            let is_confirmed = evidence.vote(candidate.return_address, candidate.doubt, time);
            return is_confirmed.then_some(candidate.caller);
        }
        None
    }

    /// The candidate may be a stale word within the frame of a host, and its callers may lead past that host's return
    /// address. If such a host's frame starts just at the stack pointer, the host wins. Otherwise neither is believed.
    fn settle_with_covering_host(&mut self, candidate: ReturnCandidate) -> Option<ReturnCandidate> {
        let word_size = self.cpu.word_size();
        for distance in (candidate.distance..candidate.distance + NEARBY).step_by(word_size.into()).skip(1) {
            let Ok(word) = self.stack.word(self.registers.stack_pointer() + distance, word_size) else {
                break;
            };
            let frame_size = distance + u64::from(word_size);
            if candidate.callers.iter().any(|link| link.distance == frame_size) {
                continue;
            }
            let Some(rival) = self.candidate(word, distance) else {
                if self.callers_of_hidden_host(distance).is_some() {
                    return None;
                }
                continue;
            };
            match rival.host_size.map(|size| frame_size - size as u64) {
                Some(0) => return Some(rival),
                Some(start_of_host) if start_of_host <= candidate.distance => return None,
                _ => {}
            }
        }
        Some(candidate)
    }

    /// Whether a word at one of these distances is the return address of a hidden host, from which the rules lead to the
    /// candidate. That lies at their end. The code may then run in the hidden host's frame.
    fn has_hidden_host_below(&mut self, distances: Range<u64>) -> bool {
        let candidates_frame = distances.end + self.word_size() as u64;
        distances.step_by(self.word_size() as usize).any(|distance| {
            let callers = self.callers_of_hidden_host(distance).unwrap_or_default();
            callers.iter().any(|link| link.distance == candidates_frame)
        })
    }

    fn callers_of_hidden_host(&mut self, distance: u64) -> Option<Vec<ChainLink>> {
        let word = self.stack.word(self.registers.stack_pointer() + distance, self.cpu.word_size()).ok()?;
        self.process.process.mappings.get(word).filter(|mapping| mapping.executable)?;
        let PrecedingCall::Direct(target) = self.process.locate(word - 1).preceding_call(self.cpu) else {
            return None;
        };
        if !may_be_hidden_host(&self.process.locate(target), self.registers.arch) {
            return None;
        }
        let frame = Frame::new(Cfa::Offset(self.cpu.stack_pointer(), distance as i32 + self.word_size()))
            .with(self.cpu.return_address(), Saved::AtCfa(-self.word_size()));
        self.native_callers(&Rc::new(self.location.with_rule(Rule::call(self.cpu, &frame))))
    }

    fn evidence(&mut self) -> &mut CallerEvidence {
        &mut self.process.process.evidence
    }

    fn word_size(&self) -> i32 {
        self.cpu.word_size().into()
    }

    /// `None` if `word`, which lies `distance` bytes above the stack pointer, cannot be the return address.
    fn candidate(&mut self, word: u64, distance: u64) -> Option<ReturnCandidate> {
        if !self.process.process.mappings.get(word)?.executable {
            return None;
        }
        let caller = self.process.locate(word.wrapping_sub(1));
        let frame_size = distance as i32 + self.word_size();
        match self.host_called_by(&caller, frame_size)? {
            CalledHost::Known { function, frame } => {
                let mut candidate = self.try_frame(frame, frame_size)?;
                candidate.caller.host = Some(function);
                candidate.host_size = Some(size_of_frame(&frame, self.cpu));
                candidate.doubt = Doubt::NoOtherHost;
                Some(candidate)
            }
            CalledHost::Unknown => {
                // The code may have saved the frame pointer and then overwritten it, or have left it alone.
                let bare = Frame::entry(self.cpu);
                let with_frame_pointer =
                    bare.with(self.cpu.frame_pointer(), Saved::AtCfa(-2 * self.word_size()));
                self.try_frame(with_frame_pointer, frame_size).or_else(|| self.try_frame(bare, frame_size))
            }
        }
    }

    /// `None` if `caller` is no call that can have led to generated code with a frame of `frame_size` bytes.
    fn host_called_by(&mut self, caller: &Location, frame_size: i32) -> Option<CalledHost> {
        if !caller.is_native() {
            return None;
        }
        let target = match caller.preceding_call(self.cpu) {
            PrecedingCall::Direct(target) => target,
            PrecedingCall::Indirect => return Some(CalledHost::Unknown),
            PrecedingCall::Absent | PrecedingCall::Unseen => return None,
        };
        let function = self.process.locate(target);
        if is_plt_entry(&function, self.cpu) {
            return Some(CalledHost::Unknown);
        }
        let frame = frame_as_host(&function, self.registers.arch, self.process)?;
        let host_size = size_of_frame(&frame, self.cpu);
        if host_size > frame_size {
            None
        } else if host_size > self.word_size() {
            Some(CalledHost::Known { function, frame })
        } else {
            // The jump is a tail call, so the function is gone from the stack.
            Some(CalledHost::Unknown)
        }
    }

    /// Unwinds as if the generated code had this frame. `None` if the callers that follow from it are not possible.
    fn try_frame(&mut self, mut frame: Frame, frame_size: i32) -> Option<ReturnCandidate> {
        frame.cfa = Cfa::Offset(self.cpu.stack_pointer(), frame_size);
        let location = Rc::new(self.location.with_rule(Rule::call(self.cpu, &frame)));
        let callers = self.native_callers(&location)?;
        let doubt = self.doubt_from(&callers);
        Some(ReturnCandidate {
            return_address: callers.first()?.location.return_address(),
            distance: (frame_size - self.word_size()) as u64,
            caller: FoundCaller { location, host: None },
            host_size: None,
            callers,
            doubt,
        })
    }

    /// The callers of `location` up to the next generated code, which needs a search of its own. `None` if they are too
    /// few to be believed, or if one of them has made no call.
    fn native_callers(&mut self, location: &Rc<Location>) -> Option<Vec<ChainLink>> {
        let start = WalkStart { registers: self.registers, location: Some(Rc::clone(location)) };
        let mut callers = Vec::new();
        let end = self.process.walk(&start, self.stack, MOST_CHECKED_CALLERS, |frame| {
            callers.push(ChainLink {
                location: frame.code.0,
                distance: frame.registers.stack_pointer() - start.registers.stack_pointer(),
                by_frame_pointer: frame.by_frame_pointer,
            });
        });
        // The first frame is that of the generated code itself.
        callers.remove(0);

        let may_have_called =
            |link: &ChainLink| link.location.preceding_call(self.cpu) != PrecedingCall::Absent;
        let native_count = callers.iter().take_while(|link| !link.location.is_generated()).count();
        let is_long_enough = end == End::Root
            || (end == End::Cut && native_count >= CONVINCING_LENGTH)
            || (native_count >= 2 && callers.get(native_count).is_some_and(may_have_called));
        callers.truncate(native_count);
        let is_believable =
            is_long_enough && callers.iter().all(|link| !link.by_frame_pointer && may_have_called(link));
        is_believable.then_some(callers)
    }

    /// Looks among `callers` for other hosts, in whose frames the code might run instead.
    fn doubt_from(&mut self, callers: &[ChainLink]) -> Doubt {
        let mut doubt = Doubt::NoOtherHost;
        for (index, link) in callers.iter().enumerate() {
            if link.distance > LARGEST_FRAME {
                break;
            }
            let Some(frame) = frame_as_host(&link.location, self.registers.arch, self.process) else {
                continue;
            };
            if size_of_frame(&frame, self.cpu) <= self.word_size() {
                continue;
            }
            // If the first caller is a host itself, both readings give the same frames.
            if index == 0 {
                break;
            }

            let evidence = self.evidence();
            let runs_generated_code = callers.get(index + 1).is_some_and(|caller| {
                evidence.undoubted_returns.contains_key(&caller.location.return_address())
            });
            let may_be_stale =
                evidence.returns_from_native_code.contains(&callers[0].location.return_address());
            let doubt_from_host = if runs_generated_code || may_be_stale {
                Doubt::Rival
            } else if link.distance <= NEARBY {
                Doubt::NearbyHost
            } else {
                Doubt::DistantHost
            };
            doubt = doubt.max(doubt_from_host);
        }
        doubt
    }
}
