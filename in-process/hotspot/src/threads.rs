//! The JVM's list of its Java threads.

use std::iter;

use jitperf_sampler::AddressSpace;

use crate::{Heap, Object, ReadValues, Tables};

/// Bounds the list. The process could claim any length.
const MOST_THREADS: u32 = 1 << 16;

/// The address of a `JavaThread`, which stands for one thread of the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JavaThread(pub u64);

/// What the system calls a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadIds {
    pub pthread_self: u64,
    /// In the thread's own pid namespace.
    pub tid: u32,
}

/// Where the list is, and where a `JavaThread` has its parts.
#[derive(Clone, Copy)]
pub struct Threads {
    list: List,
    /// The address of the number of threads.
    count: u64,
    os_thread: u64,
    tid: u64,
    pthread_self: u64,
    platform_object: u64,
    /// `None` in a JDK without virtual threads.
    current_object: Option<u64>,
}

#[derive(Clone, Copy)]
enum List {
    /// From JDK 10 on, `variable` points to a structure with an array, which has the newest thread last.
    Array { variable: u64, length: u64, elements: u64 },
    /// `variable` points to the newest thread, and each thread to the one before it.
    Linked { variable: u64, next: u64 },
}

impl Threads {
    /// The static field with the number of threads.
    pub const COUNT: &str = "Threads::_number_of_threads";

    pub fn new(tables: &Tables) -> Option<Self> {
        let list = match tables.address("ThreadsSMRSupport::_java_thread_list") {
            Some(variable) => List::Array {
                variable,
                length: tables.offset("ThreadsList::_length")?,
                elements: tables.offset("ThreadsList::_threads")?,
            },
            None => List::Linked {
                variable: tables.address("Threads::_thread_list")?,
                next: tables.offset("JavaThread::_next")?,
            },
        };
        Some(Self {
            list,
            count: tables.address(Self::COUNT)?,
            os_thread: tables
                .offset("JavaThread::_osthread")
                .or_else(|| tables.offset("Thread::_osthread"))?,
            tid: tables.offset("OSThread::_thread_id")?,
            pthread_self: tables.offset("OSThread::_pthread_id")?,
            platform_object: tables.offset("JavaThread::_threadObj")?,
            current_object: tables.offset("JavaThread::_vthread"),
        })
    }

    pub fn count(&self, space: &AddressSpace) -> Option<u32> {
        space.int(self.count, 0)
    }

    /// The latest threads to start, newest first. If a thread starts or ends meanwhile, the answer may be nonsense.
    pub fn newest(&self, space: &AddressSpace, most: u32) -> Option<Vec<JavaThread>> {
        let most = most.min(MOST_THREADS);
        match self.list {
            List::Array { variable, length, elements } => {
                let list = space.pointer(variable, 0)?;
                let length = space.int(list, length)?;
                let wanted = length.min(most);
                let start = space.pointer(list, elements)?.checked_add(u64::from(length - wanted) * 8)?;
                let mut bytes = vec![0; wanted as usize * 8];
                space.read([(start, &mut bytes[..])])?;
                Some(
                    bytes
                        .as_chunks()
                        .0
                        .iter()
                        .rev()
                        .map(|&word| JavaThread(u64::from_ne_bytes(word)))
                        .collect(),
                )
            }
            List::Linked { variable, next } => {
                let threads =
                    iter::successors(space.pointer(variable, 0), |&thread| space.pointer(thread, next));
                Some(threads.take(most as usize).map(JavaThread).collect())
            }
        }
    }

    pub fn ids(&self, space: &AddressSpace, thread: JavaThread) -> Option<ThreadIds> {
        let os_thread = space.pointer(thread.0, self.os_thread)?;
        Some(ThreadIds {
            pthread_self: space.pointer(os_thread, self.pthread_self)?,
            tid: space.int(os_thread, self.tid)?,
        })
    }

    /// The thread's own `java.lang.Thread`, even while it carries a virtual thread.
    pub fn platform_object(&self, space: &AddressSpace, heap: &Heap, thread: JavaThread) -> Option<Object> {
        heap.root(space, thread.0, self.platform_object)
    }

    /// What `Thread.currentThread()` returns in the thread.
    pub fn current_object(&self, space: &AddressSpace, heap: &Heap, thread: JavaThread) -> Option<Object> {
        heap.root(space, thread.0, self.current_object.unwrap_or(self.platform_object))
    }
}
