//! Adds to a thread's frames the task that they belong to, and the tasks that await it.
//!
//! Those tasks are of the same loop, so they stand still while the thread does.

use std::hash::BuildHasher;

use jitperf_sampler::{MOST_ENTRIES, MemoryReader, SendMessage};
use rustc_hash::FxBuildHasher;

use super::coroutines::Awaited;
use super::heap::{Heap, KnownClasses};
use super::module::ModuleSearch;
use super::task_chain::{TASK_LABEL, TaskChain};
use crate::Cpython;
use crate::chain::Link;
use crate::code::CodeObjects;

/// The recorder's one walker serves all processes.
const REMEMBERED_PROCESSES: usize = 128;

pub(crate) struct RunningTasks {
    chain: TaskChain,
    classes: KnownClasses,
    /// A hash table by pid, in which one process may displace another.
    processes: Vec<SearchedProcess>,
}

#[derive(Clone, Copy, Default)]
struct SearchedProcess {
    /// A hash of the process and its program.
    key: u64,
    search: ModuleSearch,
}

/// The thread whose frames have been read.
pub(crate) struct WalkedThread<'a> {
    pub(crate) python: &'a Cpython,
    pub(crate) pid: u32,
    /// The address of the thread state that had the frames.
    pub(crate) state: u64,
}

impl RunningTasks {
    pub(crate) fn new() -> Self {
        Self {
            chain: TaskChain::new(),
            classes: KnownClasses::new(),
            processes: vec![SearchedProcess::default(); REMEMBERED_PROCESSES],
        }
    }

    /// Inserts the labels and the suspended frames into `links`, right after the outermost frame of the running task.
    pub(crate) fn insert_into(
        &mut self,
        links: &mut Vec<Link>,
        thread: WalkedThread<'_>,
        memory: &mut MemoryReader,
        codes: &mut CodeObjects,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        // So a program without coroutines pays nothing.
        if !links.iter().any(|link| link.is_coroutine) {
            return None;
        }
        let python = thread.python;
        let key = FxBuildHasher.hash_one((thread.pid, python.found_at));
        let process = &mut self.processes[thread.pid as usize % REMEMBERED_PROCESSES];
        if process.key != key {
            *process = SearchedProcess { key, search: ModuleSearch::default() };
        }
        let heap = &mut Heap::new(&python.layout, memory, &mut self.classes, key);
        let module = process.search.run(python, heap)?;
        let (task, outermost) = module.find_running_task(heap, thread.state, |heap, task| {
            let Awaited::Coroutine(coroutine) = Awaited::read(heap, task.coroutine)? else { return None };
            Some((task, links.iter().position(|link| link.is_frame() && link.frame == coroutine.frame)?))
        })?;

        self.chain.clear();
        self.chain.add_running(task);
        // An eager task runs inside the task that has made it, whose frames are on the stack already.
        if let Some(unread) = self.chain.add_ancestors(heap)
            && let Some(Awaited::Coroutine(coroutine)) = Awaited::read(heap, unread.coroutine)
        {
            self.chain.is_cut = !links.iter().any(|link| link.frame == coroutine.frame);
        }
        self.chain.name(python, memory, codes, send)?;
        if links.len() + self.chain.links.len() >= MOST_ENTRIES {
            return None;
        }
        // Coroutines further out belong to a task in which this one has started eagerly.
        if let Some(of_maker) =
            links.iter().rposition(|link| link.is_coroutine).filter(|&index| index > outermost)
        {
            links.push(codes.label(TASK_LABEL, 1, &[], send)?);
            links[of_maker + 1..].rotate_right(1);
        }
        links.extend_from_slice(&self.chain.links);
        links[outermost + 1..].rotate_right(self.chain.links.len());
        Some(())
    }
}
