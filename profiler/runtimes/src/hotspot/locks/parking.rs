//! Waits for the locks of `java.util.concurrent`. A thread that parks notes the cause in its field `parkBlocker`.

use jitperf_hotspot::{Class, Heap, JavaThread, Object, ReadValues};
use rustc_hash::FxHashMap;

use super::{JavaWait, Jvm, LastAnswer, class_names};

/// The JDK's locks. The blocker is such a lock, or of a class that is nested in it.
const LOCKS: &[&str] = &[
    "java/util/concurrent/locks/ReentrantLock",
    "java/util/concurrent/locks/ReentrantReadWriteLock",
    "java/util/concurrent/locks/StampedLock",
    "java/util/concurrent/Semaphore",
];
/// The superclass of every blocker that can have an owner.
const OWNABLE: &str = "java/util/concurrent/locks/AbstractOwnableSynchronizer";
/// Bounds the memory for a program that goes on making classes.
const MOST_CLASSES: usize = 1000;

#[derive(Default)]
pub(super) struct Parking {
    /// These are learned from the first thread.
    thread_fields: Option<ThreadFields>,
    /// By class, the offset of `exclusiveOwnerThread`. The key has the name too, since a class's address may be used again.
    owner_fields: FxHashMap<(Class, String), Option<u64>>,
}

/// The offsets of fields of `java.lang.Thread`.
#[derive(Clone, Copy)]
struct ThreadFields {
    park_blocker: u64,
    /// The field `eetop`, which is 0 in a virtual thread.
    java_thread: u64,
    /// `None` in a JDK without virtual threads.
    carrier: Option<CarrierField>,
}

#[derive(Clone, Copy)]
struct CarrierField {
    virtual_thread_class: Class,
    offset: u64,
}

impl Parking {
    pub(super) fn wait_of(
        &mut self,
        jvm: &Jvm,
        thread: JavaThread,
        last_answer: &mut LastAnswer,
    ) -> Option<JavaWait> {
        let heap = jvm.heap.as_ref()?;
        if self.thread_fields.is_none() {
            self.thread_fields = ThreadFields::learn(jvm, heap, thread);
        }
        let fields = self.thread_fields?;
        heap.while_still(&jvm.space, || {
            let object = jvm.threads.current_object(&jvm.space, heap, thread)?;
            let blocker = heap.field(&jvm.space, object, fields.park_blocker)?;
            last_answer.or_read(blocker.0, || self.describe(jvm, heap, fields, blocker))
        })
    }

    /// `None` if the blocker is no lock, but a condition, a latch, a future or a pool that has no work.
    fn describe(
        &mut self,
        jvm: &Jvm,
        heap: &Heap,
        fields: ThreadFields,
        blocker: Object,
    ) -> Option<JavaWait> {
        let class = heap.class_of(&jvm.space, blocker)?;
        let name = jvm.classes.name(&jvm.space, class)?;
        let owner =
            self.owner_field(jvm, class, &name).and_then(|offset| heap.field(&jvm.space, blocker, offset));

        let outer_class = name.split('$').next()?;
        let lock_class = if LOCKS.contains(&outer_class) {
            outer_class
        } else if owner.is_some() {
            // Latches have the same superclass as a library's own locks, but never an owner.
            &name
        } else {
            return None;
        };
        Some(JavaWait {
            name: format!("lock {}", class_names::readable(lock_class)),
            holder: owner.and_then(|owner| fields.thread_that_runs(jvm, heap, owner)),
        })
    }

    fn owner_field(&mut self, Jvm { space, classes, .. }: &Jvm, class: Class, name: &str) -> Option<u64> {
        if self.owner_fields.len() >= MOST_CLASSES {
            self.owner_fields.clear();
        }
        *self.owner_fields.entry((class, name.to_owned())).or_insert_with(|| {
            classes.field_offset(
                space,
                classes.ancestor_named(space, class, OWNABLE)?,
                "exclusiveOwnerThread",
            )
        })
    }
}

impl ThreadFields {
    fn learn(jvm: &Jvm, heap: &Heap, thread: JavaThread) -> Option<Self> {
        let Jvm { space, classes, threads, .. } = jvm;
        let own_class =
            heap.while_still(space, || heap.class_of(space, threads.platform_object(space, heap, thread)?))?;
        let class = classes.ancestor_named(space, own_class, "java/lang/Thread")?;
        Some(Self {
            park_blocker: classes.field_offset(space, class, "parkBlocker")?,
            java_thread: classes.field_offset(space, class, "eetop")?,
            carrier: CarrierField::find(jvm),
        })
    }

    /// `None` for a thread that has ended, and for a virtual thread that no carrier runs at this moment.
    fn thread_that_runs(self, jvm: &Jvm, heap: &Heap, mut thread: Object) -> Option<JavaThread> {
        if let Some(carrier) = self.carrier
            && heap.class_of(&jvm.space, thread)? == carrier.virtual_thread_class
        {
            thread = heap.field(&jvm.space, thread, carrier.offset)?;
        }
        jvm.space.pointer(thread.0, self.java_thread).map(JavaThread)
    }
}

impl CarrierField {
    fn find(Jvm { space, classes, .. }: &Jvm) -> Option<Self> {
        let class = classes.core_class(space, "java/lang/VirtualThread")?;
        Some(Self {
            virtual_thread_class: class,
            offset: classes.field_offset(space, class, "carrierThread")?,
        })
    }
}
