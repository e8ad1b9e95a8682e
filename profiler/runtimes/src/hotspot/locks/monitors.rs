//! Waits to enter a `synchronized` block or method.

use jitperf_hotspot::{Class, JavaThread, Object, ReadValues, Tables};
use jitperf_sampler::{AddressSpace, Fields};

use super::{JavaWait, Jvm, class_names};
use crate::hotspot::roster::Roster;

/// The owner that a monitor has if its holder took the lock before there was contention, and so before the monitor existed.
const ANONYMOUS_OWNER: u64 = 1;
/// A thread's lock stack has room for this many objects.
const LOCK_STACK_CAPACITY: u64 = 8;
/// Bounds what is read of each thread in a search. The fields that are compared lie close together.
const LARGEST_BLOCK: u64 = 256;

/// The address of an `ObjectMonitor`.
#[derive(Clone, Copy)]
pub(super) struct Monitor(pub(super) u64);

/// The offsets of the fields that lead from a thread to a monitor, and from there to the holder.
pub(super) struct Monitors {
    // In a `JavaThread`.
    pending_monitor: u64,
    stack_base: u64,
    stack_size: u64,
    /// From JDK 24 on, an owner is the id of a Java thread, which may be a virtual one.
    owner_id: Option<u64>,
    lock_stack: Option<LockStack>,
    // In an `ObjectMonitor`.
    object: u64,
    owner: u64,
    /// In JDK 24 and 25, an address in the stack of an anonymous owner that has no lock stack.
    stack_locker: Option<u64>,
    /// In a `java.lang.Class`, the class that it stands for.
    mirrored_class: u64,
}

/// From JDK 21 on, a thread can list the objects that it has locked without a monitor.
#[derive(Clone, Copy)]
struct LockStack {
    /// The offset of the field that holds the offset of the first free slot. All three count from the thread's start.
    top: u64,
    first_slot: u64,
}

impl Monitors {
    pub(super) fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        let of_thread = |field| {
            tables
                .offset(&format!("JavaThread::{field}"))
                .or_else(|| tables.offset(&format!("Thread::{field}")))
        };
        Some(Self {
            pending_monitor: of_thread("_current_pending_monitor")?,
            stack_base: of_thread("_stack_base")?,
            stack_size: of_thread("_stack_size")?,
            owner_id: of_thread("_monitor_owner_id"),
            lock_stack: LockStack::new(tables),
            object: tables.offset("ObjectMonitor::_object")?,
            owner: tables.offset("ObjectMonitor::_owner")?,
            stack_locker: tables.offset("ObjectMonitor::_stack_locker"),
            mirrored_class: space.int(tables.address("java_lang_Class::_klass_offset")?, 0)?.into(),
        })
    }

    /// The monitor that the thread waits to enter. A thread in `Object.wait()` has none.
    pub(super) fn awaited_by(&self, jvm: &Jvm, thread: JavaThread) -> Option<Monitor> {
        jvm.space.pointer(thread.0, self.pending_monitor).map(Monitor)
    }

    pub(super) fn describe(&self, jvm: &Jvm, roster: &mut Roster, monitor: Monitor) -> JavaWait {
        let name = match self.class_name(jvm, monitor) {
            Some(class) => format!("monitor {class}"),
            None => "monitor".to_owned(),
        };
        JavaWait { name, holder: self.holder(jvm, roster, monitor) }
    }

    /// The class of the locked object, or `Shop.class` if the object is the class `Shop`.
    fn class_name(&self, jvm: &Jvm, monitor: Monitor) -> Option<String> {
        let Jvm { space, classes, .. } = jvm;
        let heap = jvm.heap.as_ref()?;
        heap.while_still(space, || {
            let object = heap.root(space, monitor.0, self.object)?;
            let name = classes.name(space, heap.class_of(space, object)?)?;
            if name == "java/lang/Class"
                && let Some(mirrored) = space.pointer(object.0, self.mirrored_class)
            {
                return Some(class_names::readable(&classes.name(space, Class(mirrored))?) + ".class");
            }
            Some(class_names::readable(&name))
        })
    }

    fn holder(&self, jvm: &Jvm, roster: &mut Roster, monitor: Monitor) -> Option<JavaThread> {
        let owner = jvm.space.pointer(monitor.0, self.owner)?;
        if owner == ANONYMOUS_OWNER {
            self.anonymous_holder(jvm, roster, monitor)
        } else if let Some(owner_id) = self.owner_id {
            roster.search(owner_id, 8, |id| id.word(0) == owner)
        } else if roster.has(JavaThread(owner)) {
            Some(JavaThread(owner))
        } else {
            self.thread_with_stack_around(roster, owner)
        }
    }

    fn anonymous_holder(&self, jvm: &Jvm, roster: &mut Roster, monitor: Monitor) -> Option<JavaThread> {
        if let Some(address) = self.stack_locker.and_then(|offset| jvm.space.pointer(monitor.0, offset)) {
            return self.thread_with_stack_around(roster, address);
        }
        let heap = jvm.heap.as_ref().filter(|heap| heap.moves_only_in_pauses())?;
        heap.while_still(&jvm.space, || {
            self.lock_stack?.thread_with(roster, heap.root(&jvm.space, monitor.0, self.object)?)
        })
    }

    fn thread_with_stack_around(&self, roster: &mut Roster, address: u64) -> Option<JavaThread> {
        let size_offset = self.stack_size.checked_sub(self.stack_base).filter(|&it| it < LARGEST_BLOCK)?;
        roster.search(self.stack_base, size_offset as usize + 8, |fields| {
            // The base of a stack is its upper end.
            let base = fields.word(0);
            (base.saturating_sub(fields.word(size_offset))..base).contains(&address)
        })
    }
}

impl LockStack {
    fn new(tables: &Tables) -> Option<Self> {
        let start = tables.offset("JavaThread::_lock_stack")?;
        Some(Self {
            top: start + tables.offset("LockStack::_top")?,
            first_slot: start + tables.offset("LockStack::_base[0]")?,
        })
    }

    fn thread_with(self, roster: &mut Roster, object: Object) -> Option<JavaThread> {
        let header_size = self.first_slot.checked_sub(self.top).filter(|&size| size < LARGEST_BLOCK)?;
        let has_object = |fields: Fields<'_>| {
            let used_slots = u64::from(fields.int(0) as u32).saturating_sub(self.first_slot) / 8;
            (0..used_slots.min(LOCK_STACK_CAPACITY))
                .any(|slot| fields.word(header_size + slot * 8) == object.0)
        };
        roster.search(self.top, (header_size + LOCK_STACK_CAPACITY * 8) as usize, has_object)
    }
}
