//! Finds the code of a Node that has been started without jitperf and without flags.
//!
//! At each sample, the thread's stack is searched for pointers to machine code and for interpreted frames. What is new is read
//! from V8's objects, and goes to the engine as a jitdump. From there on all is as if the process had logged its code. So a
//! stale word on the stack does no harm: it leads to nothing, or to code that is really there.

mod dump;
mod mappings;
mod search;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use jitperf_chain::LoadedBinary;
use jitperf_lines::SourceFiles;
use jitperf_sampler::{AddressSpace, MessageBuilder, SampleMoment, SampledThread, SendMessage, WalkOutcome};
use jitperf_target::{Target, contents};
use jitperf_v8::{BYTECODE_SIZES, BytecodeSizes, Heap, Layout};

use self::search::CodeSearch;
use crate::{LoadedRuntime, OutsideWalker, WalkRefusal};

const LARGEST_SOURCE: u64 = 64 << 20;

struct NodeWalker(Mutex<CodeSearch>);

/// Returns `None` for a core file, whose code only a dump can name.
pub(super) fn find(loaded: &LoadedRuntime) -> Option<Result<Arc<dyn OutsideWalker>, WalkRefusal>> {
    let AddressSpace::OfThread(pid) = loaded.space else { return None };
    let binary = loaded.binary()?;
    if loaded.space.word(binary.symbol(c"node_module_register")?, 0).is_none() {
        return Some(Err(WalkRefusal::Unreadable));
    }
    let Some(layout) = Layout::identify(&loaded.space, |name| binary.symbol(name)) else {
        return Some(Err(WalkRefusal::Unknown(format!(
            "jitperf reads the objects of Node {}, so this one has only the compiled frames that a perf map names, and no \
             interpreted or inlined ones",
            Layout::RELEASES
        ))));
    };
    let sizes = binary.constant(BYTECODE_SIZES).map(|table| BytecodeSizes(table.to_vec()));
    let files = ProcessFiles(Target::of(pid)?);
    let search = CodeSearch::new(Heap::new(loaded.space.clone(), layout), sizes, files);
    Some(Ok(Arc::new(NodeWalker(Mutex::new(search)))))
}

impl OutsideWalker for NodeWalker {
    fn walk(
        &self,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    ) {
        let mut search = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut message = MessageBuilder::default();
        if let Some(dump) = search.run(space, thread, moment)
            && message.send_dump(thread.pid, moment.time, &dump, send).is_none()
        {
            search.forget_what_was_sent();
        }
        // The walk has no frames of its own. It tells the engine that the sample's code has been looked for.
        message.start_walk(thread.tid, moment, jitperf_sampler::now(), WalkOutcome::Whole);
        send(message.finish());
    }
}

struct ProcessFiles(Target);

impl SourceFiles for ProcessFiles {
    fn size(&self, path: &Path) -> Option<u64> {
        Some(self.0.open(path).ok()?.metadata().ok()?.len())
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        Some(contents::copy(&self.0.open(path).ok()?, LARGEST_SOURCE).ok()?.into())
    }
}
