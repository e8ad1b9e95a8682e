//! The frames of a task and of the tasks that await it, with a label at the root of each task.

use jitperf_sampler::{MemoryReader, SendMessage, WalkEntry};

use super::awaiters::awaiter_of;
use super::coroutines;
use super::heap::Heap;
use super::task::PyTask;
use crate::Cpython;
use crate::chain::Link;
use crate::code::CodeObjects;
use crate::text::PyStr;

/// No chain has more frames and labels. Python's own limit of recursion is lower.
const MOST_LINKS: usize = 2048;
const MOST_TASKS: usize = 64;
/// A task's name is cut after so many bytes.
pub(super) const LONGEST_NAME: usize = 128;

pub(super) const TASK_LABEL: &str = "task";
/// The root of a chain that lacks some of its ancestors.
const UNREAD_LABEL: &str = "unread tasks";

/// Both lists start with the innermost, and never grow beyond their first capacity.
pub(super) struct TaskChain {
    pub(super) links: Vec<Link>,
    pub(super) tasks: Vec<ChainedTask>,
    /// Whether a further task awaits the last one, and could not be read.
    pub(super) is_cut: bool,
}

#[derive(Clone, Copy)]
pub(super) struct ChainedTask {
    pub(super) task: PyTask,
    /// The index of the link that is to be its label.
    label: usize,
}

impl TaskChain {
    pub(super) fn new() -> Self {
        Self { links: Vec::with_capacity(MOST_LINKS), tasks: Vec::with_capacity(MOST_TASKS), is_cut: false }
    }

    pub(super) fn clear(&mut self) {
        self.links.clear();
        self.tasks.clear();
        self.is_cut = false;
    }

    /// Adds a task whose frames are on its thread's stack.
    pub(super) fn add_running(&mut self, task: PyTask) {
        self.tasks.push(ChainedTask { task, label: self.links.len() });
        self.links.push(Link::default());
    }

    /// Adds a task with its frames. If those fail a check, this adds nothing and returns `None`.
    pub(super) fn add_suspended(&mut self, heap: &mut Heap<'_>, task: PyTask) -> Option<()> {
        let length_before = self.links.len();
        let is_read = coroutines::append_frames(heap, &task, &mut self.links).is_some();
        // There must be room for this task's label, and for that of unread tasks.
        if !is_read || self.links.len() + 2 > MOST_LINKS || self.tasks.len() == MOST_TASKS {
            self.links.truncate(length_before);
            return None;
        }
        self.add_running(task);
        Some(())
    }

    /// Adds the task that awaits the last one, and so on. Returns the task that could not be added, if there is one.
    pub(super) fn add_ancestors(&mut self, heap: &mut Heap<'_>) -> Option<PyTask> {
        loop {
            let awaiter = awaiter_of(heap, &self.tasks.last()?.task)?;
            // Tasks may await each other in a circle.
            if self.tasks.iter().any(|chained| chained.task.address == awaiter.address) {
                return None;
            }
            if self.add_suspended(heap, awaiter).is_none() {
                self.is_cut = true;
                return Some(awaiter);
            }
        }
    }

    /// Gives each link its entry, and sends the descriptions that are new.
    pub(super) fn name(
        &mut self,
        python: &Cpython,
        memory: &mut MemoryReader,
        codes: &mut CodeObjects,
        send: &mut SendMessage<'_>,
    ) -> Option<()> {
        codes.name_frames(python, memory, &mut self.links, send)?;
        for chained in &self.tasks {
            let mut buffer = [0; LONGEST_NAME];
            let (width, name) = match PyStr::if_str(&python.layout, memory, chained.task.name) {
                Some(text) => (text.width, text.copy_start(memory, &mut buffer)?),
                None => (1, &[][..]),
            };
            let name = if is_default_name(name) { &[] } else { name };
            self.links[chained.label] = codes.label(TASK_LABEL, width, name, send)?;
        }
        if self.is_cut {
            self.links.push(codes.label(UNREAD_LABEL, 1, &[], send)?);
        }
        for link in &mut self.links {
            if let Some(WalkEntry::Frame { code, offset }) = link.entry {
                link.entry = Some(WalkEntry::Suspended { code, offset });
            }
        }
        Some(())
    }
}

/// A name such as `Task-12` says nothing, and would keep equal stacks apart.
fn is_default_name(name: &[u8]) -> bool {
    name.strip_prefix(b"Task-").is_some_and(|number| number.iter().all(u8::is_ascii_digit))
}
