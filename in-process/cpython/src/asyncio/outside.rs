//! Reads the loops and the tasks of a process that runs on.
//!
//! A task may be resumed while it is read. So it is read twice, and counts only if both readings have seen the same.

use jitperf_sampler::{
    AddressSpace, KnownThread, MemoryReader, SendMessage, TaskOutline, TaskReading, WalkEntry,
};

use super::coroutines::{Awaited, Progress};
use super::heap::{Heap, KnownClasses, ObjectKind};
use super::listing;
use super::module::{AsyncioModule, ModuleSearch, running_loop};
use super::task::PyTask;
use super::task_chain::{LONGEST_NAME, TaskChain};
use crate::code::CodeObjects;
use crate::text::PyStr;
use crate::{Cpython, Gil, threads};

/// Short waits are the likeliest to end during a reading, so giving up at once would lose just those.
const MOST_READINGS: usize = 6;

/// Reads asyncio in one process.
pub struct AsyncioReader {
    python: Cpython,
    space: AddressSpace,
    pid: u32,
    memory: MemoryReader,
    classes: KnownClasses,
    search: ModuleSearch,
    chain: TaskChain,
    /// It is large, and is made when the first task is read.
    codes: Option<CodeObjects>,
}

/// A thread that is running a loop.
#[derive(Clone, Copy)]
pub struct AsyncioLoop {
    pub thread: KnownThread,
    /// The address of the loop.
    pub address: u64,
    /// The address of the thread's state.
    pub state: u64,
}

/// What one reading has found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Suspended { hash: u64 },
    Running,
    Ended,
    Torn,
}

impl AsyncioReader {
    pub fn new(python: Cpython, space: AddressSpace, pid: u32) -> Self {
        Self {
            python,
            space,
            pid,
            memory: MemoryReader::default(),
            classes: KnownClasses::new(),
            search: ModuleSearch::default(),
            chain: TaskChain::new(),
            codes: None,
        }
    }

    /// Starts a reading, which sees nothing that an earlier one has cached.
    fn heap(&mut self) -> Heap<'_> {
        self.memory.reset(self.space.clone());
        Heap::new(&self.python.layout, &mut self.memory, &mut self.classes, 0)
    }

    fn module(&mut self) -> Option<AsyncioModule> {
        let (python, mut search) = (self.python, self.search);
        let module = search.run(&python, &mut self.heap());
        self.search = search;
        module
    }

    /// Each thread's identity, and the address of its state.
    fn states(&mut self) -> Vec<(KnownThread, u64)> {
        let mut states = Vec::new();
        self.memory.reset(self.space.clone());
        threads::visit_states(&self.python, &mut self.memory, |_, state| {
            states.push((state.owner, state.address));
            Some(())
        });
        states
    }

    /// The loops that are running.
    pub fn loops(&mut self) -> Vec<AsyncioLoop> {
        if self.module().is_none() {
            return Vec::new();
        }
        let mut loops = Vec::new();
        for (thread, state) in self.states() {
            if let Some(address) = self.loop_of(state) {
                loops.push(AsyncioLoop { thread, address, state });
            }
        }
        loops
    }

    /// The address of the loop that the thread with this state is running.
    pub fn loop_of(&mut self, state: u64) -> Option<u64> {
        running_loop(&mut self.heap(), state)
    }

    /// A number that changes with each callback. `None` if the thread is in none.
    ///
    /// Every loop runs each callback in a `Context`, and the thread counts how often it has entered or left one.
    pub fn callback_number(&self, state: u64) -> Option<u64> {
        /// The offset of `ctx_entered` from the end of the header.
        const IS_ENTERED: u64 = 24;
        let layout = &self.python.layout;
        let mut words = [[0; 8]; 2];
        self.space.read([(state.checked_add(layout.event_loop.context)?, words.as_flattened_mut())])?;
        let [context, changes] = words.map(u64::from_ne_bytes);
        let is_entered =
            context != 0 && self.space.word(context, layout.builtins.header + IS_ENTERED)? as u32 == 1;
        is_entered.then_some(changes)
    }

    /// The same number, between two callbacks. `None` unless another thread holds the GIL.
    pub fn callback_number_without_gil(&self, state: u64) -> Option<u64> {
        if !Gil::is_held_by_another(&self.python, &self.space, state) {
            return None;
        }
        self.space.word(state, self.python.layout.event_loop.context + 8)
    }

    /// Whether the thread with this state is running a task of the loop with this address.
    pub fn is_in_task(&mut self, state: u64, event_loop: u64) -> bool {
        let Some(module) = self.module() else { return false };
        let is_own = |_: &mut Heap<'_>, task: PyTask| (task.event_loop == event_loop).then_some(());
        module.find_running_task(&mut self.heap(), state, is_own).is_some()
    }

    /// A handle for each task of any loop. `None` if the list has changed too much while it was read.
    pub fn list_tasks(&mut self) -> Option<Vec<u64>> {
        let module = self.module()?;
        let layout = self.python.layout;
        let mut handles = Vec::new();
        if layout.minor < 14 {
            listing::list_set(&layout, &self.memory, module.all_tasks, &mut handles)?;
            return Some(handles);
        }
        for (_, state) in self.states() {
            let head = state.checked_add(layout.event_loop.tasks)?;
            listing::list_nodes(&self.space, &mut self.memory, head, &mut handles)?;
        }
        Some(handles)
    }

    /// Reads a task with its ancestors, and sends the descriptions that the entries need.
    pub fn read_task(&mut self, handle: u64, send: &mut SendMessage<'_>) -> TaskReading {
        match self.read_until_sure(handle) {
            Finding::Suspended { .. } => match self.name_chain(send) {
                Some(entries) => {
                    TaskReading::Suspended { event_loop: self.chain.tasks[0].task.event_loop, entries }
                }
                None => TaskReading::Failed,
            },
            Finding::Running | Finding::Ended => TaskReading::NotWaiting,
            Finding::Torn => TaskReading::Failed,
        }
    }

    /// As [`Self::read_task`], for a tree of all tasks. `None` if the task has ended.
    pub fn outline_task(&mut self, handle: u64, send: &mut SendMessage<'_>) -> Option<TaskOutline> {
        let finding = self.read_until_sure(handle);
        let entries = match finding {
            Finding::Ended => return None,
            Finding::Running => Some(Vec::new()),
            Finding::Torn => None,
            Finding::Suspended { .. } => self.name_chain(send).map(|_| {
                let own = self.chain.links.iter().take_while(|link| link.is_frame());
                own.filter_map(|link| link.entry).collect()
            }),
        };
        let heap = &mut self.heap();
        let address = listing::task_of(heap, handle)?;
        let task = PyTask::read(heap, address)?;
        Some(TaskOutline {
            address,
            event_loop: task.event_loop,
            name: full_name(heap, &task).unwrap_or_default(),
            awaiter: super::awaiters::awaiter_of(heap, &task).map(|awaiter| awaiter.address),
            is_running: finding == Finding::Running,
            entries,
        })
    }

    fn read_until_sure(&mut self, handle: u64) -> Finding {
        let mut previous = Finding::Torn;
        for reading in 1..=MOST_READINGS {
            let finding = self.read_once(handle).unwrap_or(Finding::Torn);
            let is_sure = match finding {
                // An ancestor that has failed its checks may only have been running.
                Finding::Suspended { .. } => {
                    finding == previous && (!self.chain.is_cut || reading == MOST_READINGS)
                }
                Finding::Running | Finding::Ended => true,
                Finding::Torn => false,
            };
            if is_sure {
                return finding;
            }
            previous = finding;
        }
        Finding::Torn
    }

    fn read_once(&mut self, handle: u64) -> Option<Finding> {
        self.memory.reset(self.space.clone());
        let heap = &mut Heap::new(&self.python.layout, &mut self.memory, &mut self.classes, 0);
        let address = listing::task_of(heap, handle);
        let Some(task) = address.and_then(|address| PyTask::read(heap, address)) else {
            return Some(Finding::Ended);
        };
        match Awaited::read(heap, task.coroutine) {
            Some(Awaited::Coroutine(outermost)) => match outermost.progress {
                Progress::Running => return Some(Finding::Running),
                Progress::Finished => return Some(Finding::Ended),
                Progress::NotBegun | Progress::Suspended => {}
            },
            // Of a coroutine that cannot be read, only its future shows that it waits.
            _ if task.waiter == 0 => return Some(Finding::Ended),
            _ => {}
        }
        self.chain.clear();
        self.chain.add_suspended(heap, task)?;
        self.chain.add_ancestors(heap);
        Some(Finding::Suspended { hash: heap.hash_of_reading() })
    }

    fn name_chain(&mut self, send: &mut SendMessage<'_>) -> Option<Vec<WalkEntry>> {
        let codes = self.codes.get_or_insert_with(CodeObjects::new);
        codes.begin_walk(&self.python, self.pid, jitperf_sampler::now());
        self.chain.name(&self.python, &mut self.memory, codes, send)?;
        Some(self.chain.links.iter().filter_map(|link| link.entry).collect())
    }
}

fn full_name(heap: &mut Heap<'_>, task: &PyTask) -> Option<String> {
    if heap.kind_of(task.name)? == ObjectKind::Int {
        // The first digit of an `int` has 30 bits, and follows one word of flags.
        let number = heap.int(task.name, heap.layout.builtins.header + 8)?;
        return Some(format!("Task-{number}"));
    }
    let text = PyStr::if_str(heap.layout, heap.memory, task.name)?;
    let mut buffer = [0; LONGEST_NAME];
    Some(jitperf_sampler::text_of(text.width, text.copy_start(heap.memory, &mut buffer)?))
}
