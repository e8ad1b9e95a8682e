//! From captured threads to named frames.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use jitperf_code::Detail;
use jitperf_code::text::printable;
use jitperf_engine::{Backing, LocatedCode, Location, StillProcess};
use jitperf_runtimes::{FoundWalker, LoadedRuntime, OutsideWalker, Runtime, WalkRefusal};
use jitperf_sampler::{AddressSpace, SampleMoment, SampledThread, WalkerMessage};
use jitperf_stacks::{Frame, FrameKind};
use jitperf_unwind::Registers;

use crate::model::{AwaitedLock, CodeKind, Thread, ThreadFrame, ThreadStack, ThreadState};

/// No more of a stack is read. A fiber's stack may lie in a heap that is far larger.
pub(crate) const LARGEST_STACK: u64 = 16 << 20;

/// What was read of a thread while it stood still, apart from its stack.
pub(crate) struct CapturedThread {
    pub(crate) tid: u32,
    /// The kernel's name for it.
    pub(crate) name: Option<String>,
    pub(crate) state: ThreadState,
    pub(crate) registers: Option<Registers>,
    /// The messages of the interpreter's walker.
    pub(crate) walk: Vec<Vec<u8>>,
    pub(crate) lock: Option<AwaitedLock>,
}

impl CapturedThread {
    /// Reads the thread's interpreted frames. Does nothing without registers.
    pub(crate) fn walk_with(
        &mut self,
        walker: &dyn OutsideWalker,
        space: AddressSpace,
        thread: SampledThread,
    ) {
        let Some(registers) = &self.registers else { return };
        let moment = SampleMoment {
            time: jitperf_sampler::now(),
            instruction_pointer: registers.pc.inside(),
            stack_pointer: registers.stack_pointer(),
        };
        walker.walk(space, thread, moment, &mut |message| {
            self.walk.push(message.to_vec());
            Some(())
        });
    }

    /// The interpreter's name for the thread, which is not cut short as the kernel's is.
    fn name_from_walker(&self) -> Option<String> {
        self.walk.iter().find_map(|message| match WalkerMessage::parse(message)? {
            WalkerMessage::ThreadName { name, .. } => Some(printable(&name).into_owned()),
            _ => None,
        })
    }
}

pub(crate) fn find_walker(
    loaded: &[LoadedRuntime],
    warnings: &mut Vec<String>,
) -> Option<Arc<dyn OutsideWalker>> {
    let FoundWalker { loaded, walker } = jitperf_runtimes::find_walker(loaded)?;
    let cause = match walker {
        Ok(walker) => return Some(walker),
        Err(WalkRefusal::Unreadable) => "its memory cannot be read".to_owned(),
        Err(WalkRefusal::Unknown(cause)) => cause,
    };
    warnings.push(loaded.without_frames(&cause));
    None
}

/// What the stacks lack.
#[derive(Default)]
pub(crate) struct Shortfalls {
    /// Whether a frame is in generated code that no log names.
    pub(crate) has_nameless_code: bool,
    pub(crate) lacks_declared_frames: bool,
    /// The binaries that have frames, and could not be read.
    pub(crate) unread_binaries: BTreeSet<PathBuf>,
    /// What the runtimes have to say.
    pub(crate) warnings: BTreeSet<String>,
}

/// Unwinds and names one thread. `stack_at` gives the bytes from a stack pointer to the top of its stack.
pub(crate) fn unwind(
    process: &mut StillProcess,
    captured: &CapturedThread,
    stack_at: &dyn Fn(u64) -> Bytes,
    shortfalls: &mut Shortfalls,
) -> Thread {
    let name = captured.name_from_walker().or_else(|| captured.name.clone());
    let lock = captured.lock.clone();
    let mut thread =
        Thread { tid: captured.tid, name, state: captured.state, stack: ThreadStack::default(), lock };
    let Some(registers) = captured.registers else {
        process.note_code_in(&captured.walk);
        return thread;
    };

    let stack = process.unwind(registers, stack_at, &captured.walk);
    for gap in process.gaps_in(&stack) {
        shortfalls.warnings.insert(format!("some threads {}", gap.what));
    }
    shortfalls.lacks_declared_frames |= stack.lacks_declared_frames();
    for location in &stack.frames {
        shortfalls.has_nameless_code |= location.is_unlogged();
        if let Some(mapping) = &location.mapping
            && matches!(location.code, LocatedCode::Unknown)
            && mapping.file.backing == Backing::File
            && mapping.file.binary().is_none()
        {
            shortfalls.unread_binaries.insert(mapping.file.path.clone());
        }
    }
    thread.stack.frames.extend(thread.lock.iter().map(|lock| ThreadFrame::label(format!("[{}]", lock.name))));
    thread.stack.frames.extend(frames_at(process, &stack.frames));
    if let Some(verdict) = stack.verdict {
        thread.stack.is_whole = verdict.is_whole;
        thread.stack.is_searched = verdict.is_inferred;
    }
    thread
}

pub(crate) fn frames_at(process: &mut StillProcess, locations: &[Rc<Location>]) -> Vec<ThreadFrame> {
    let runtimes: Vec<_> =
        process.runtimes().iter().filter_map(|id| jitperf_runtimes::with_id(id.as_str())).collect();
    let mut frames = Vec::new();
    for location in locations {
        for frame in jitperf_stacks::frames_at(location, Detail::Lines) {
            frames.push(describe(frame, location, &runtimes));
        }
    }
    frames
}

fn describe(frame: Frame, location: &Location, runtimes: &[&dyn Runtime]) -> ThreadFrame {
    if frame.label().is_some() {
        return ThreadFrame::label(frame.function.to_string());
    }
    let kind = match frame.kind {
        FrameKind::Jit if frame.is_interpreted => CodeKind::Interpreted,
        FrameKind::Jit => CodeKind::Jit,
        FrameKind::Native | FrameKind::Kernel => CodeKind::Native,
        FrameKind::Unknown => CodeKind::Unknown,
    };
    let has_address = !matches!(location.code, LocatedCode::Interpreted { .. });
    let mut described = ThreadFrame {
        function: frame.function.to_string(),
        kind,
        is_inlined: frame.is_inlined,
        file: frame.source.as_ref().map(|(file, _)| file.to_string()),
        line: frame.source.as_ref().map(|&(_, line)| line).filter(|&line| line != 0),
        first_line: None,
        module: Some(frame.module.to_string()).filter(|module| !module.is_empty()),
        address: Some(location.address).filter(|_| has_address),
    };
    if frame.kind == FrameKind::Jit {
        read_logged_name(&mut described, runtimes);
    }
    described
}

/// Takes from a name what its runtime has added, such as the tier and the file.
fn read_logged_name(frame: &mut ThreadFrame, runtimes: &[&dyn Runtime]) {
    let with_tags = jitperf_runtimes::ALL.iter().filter(|runtime| runtime.tags_its_names());
    let Some(read) = with_tags.chain(runtimes).find_map(|runtime| runtime.read_name(&frame.function)) else {
        return;
    };
    frame.function = read.name;
    if read.tier.is_some_and(|tier| tier.is_interpreted()) {
        frame.kind = CodeKind::Interpreted;
    }
    frame.first_line = Some(read.line).filter(|&line| line != 0);
    if frame.file.is_none() && !read.home.is_empty() {
        frame.file = Some(read.home);
    }
}
