//! The threads of one process.

use std::cell::RefCell;
use std::rc::Rc;

use jitperf_code::text::printable_bytes;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::thread_names::ThreadName;

/// A thread. Its name may change for as long as it lives, so a sink should ask for the name last.
pub struct NamedThread {
    pub pid: u32,
    pub tid: u32,
    pub(crate) name: RefCell<ThreadName>,
    /// The first thread of the process, unless this is that thread.
    leader: Option<Rc<NamedThread>>,
}

impl NamedThread {
    pub(crate) fn new_leader(pid: u32) -> Rc<Self> {
        Rc::new(Self { pid, tid: pid, name: RefCell::default(), leader: None })
    }

    /// A thread without a name has that of its process, and a process without a name has its pid.
    pub fn name(&self) -> String {
        match (self.name.borrow().bytes(), &self.leader) {
            ([], Some(leader)) => leader.name(),
            ([], None) => self.pid.cast_signed().to_string(),
            (name, _) => printable_bytes(name).into(),
        }
    }

    pub fn process_name(&self) -> String {
        self.leader.as_deref().unwrap_or(self).name()
    }
}

pub(crate) struct ThreadTable {
    leader: Rc<NamedThread>,
    /// All threads but the leader, by their ids.
    others: FxHashMap<u32, Rc<NamedThread>>,
    /// The threads that are known to have started, and not to have ended.
    running: FxHashSet<u32>,
}

impl ThreadTable {
    pub(super) fn new(leader: Rc<NamedThread>) -> Self {
        Self { running: FxHashSet::from_iter([leader.tid]), others: FxHashMap::default(), leader }
    }

    /// A thread that was there before the recording is first heard of in a sample, and is added then.
    pub(crate) fn get_or_add(&mut self, tid: u32) -> &Rc<NamedThread> {
        if tid == self.leader.tid {
            return &self.leader;
        }
        self.others.entry(tid).or_insert_with(|| {
            self.running.insert(tid);
            let leader = Some(Rc::clone(&self.leader));
            Rc::new(NamedThread { pid: self.leader.pid, tid, name: RefCell::default(), leader })
        })
    }

    /// Adds a new thread. An earlier thread with the same id keeps its name.
    pub(crate) fn start(&mut self, tid: u32, name: ThreadName) {
        self.others.remove(&tid);
        *self.get_or_add(tid).name.borrow_mut() = name;
    }

    pub(crate) fn exit(&mut self, tid: u32) {
        self.running.remove(&tid);
    }

    /// Drops a thread that has exited, unless a new thread has its id by now.
    pub(crate) fn forget(&mut self, tid: u32) {
        if !self.running.contains(&tid) {
            self.others.remove(&tid);
        }
    }

    pub(super) fn have_all_exited(&self) -> bool {
        self.running.is_empty()
    }
}
