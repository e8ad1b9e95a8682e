//! Follows references in the Java heap, while a collector may move the objects. Nothing here allocates after `new`.

use jitperf_sampler::AddressSpace;

use crate::{Class, ReadValues, Tables};

/// The collectors that move objects only while all Java threads are stopped.
const STOPPING_COLLECTORS: &[&str] =
    &["UseG1GC", "UseParallelGC", "UseSerialGC", "UseConcMarkSweepGC", "UseEpsilonGC"];

/// The address of an object. It is good only within one call of [`Heap::while_still`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub u64);

pub struct Heap {
    collector: Collector,
    /// `None` if a reference takes a whole word.
    references: Option<Compression>,
    class_pointer: ClassPointer,
    /// From JDK 16 on, the JVM's own structures point to a slot that holds the reference.
    has_handles: bool,
}

/// Each variant has the addresses of the collector's variables.
enum Collector {
    Stopping {
        is_active: u64,
        collections: u64,
    },
    /// ZGC moves objects at any time. A reference that has none of the bad bits is up to date until those bits change.
    Z {
        bad_bits: u64,
        /// The generational ZGC has its bits below the address.
        shift: Option<u64>,
    },
}

/// How 32 bits stand for an address.
#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
}

/// Where an object has its class.
enum ClassPointer {
    Whole { offset: u64 },
    Compressed { offset: u64, compression: Compression },
    InMarkWord { shift: u32, compression: Compression },
}

impl Heap {
    /// The JVM must have started. `None` for a collector under which no read can be proved right, such as Shenandoah.
    pub fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        let mut references = None;
        if tables.flag(space, "UseCompressedOops")? {
            references = Some(Compression::read(space, tables, "CompressedOops", "_narrow_oop")?);
        }
        Some(Self {
            collector: Collector::new(space, tables)?,
            references,
            class_pointer: ClassPointer::new(space, tables)?,
            has_handles: tables.type_of("JavaThread::_threadObj")? == "OopHandle",
        })
    }

    /// Whether objects move only in pauses. Otherwise, a thread's stack and its frozen frames may hold old addresses.
    pub fn moves_only_in_pauses(&self) -> bool {
        matches!(self.collector, Collector::Stopping { .. })
    }

    /// Runs `read`, and keeps its answer only if no object that it has found can have moved meanwhile.
    pub fn while_still<T>(&self, space: &AddressSpace, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.collector.epoch(space)?;
        let answer = read()?;
        (self.collector.epoch(space)? == before).then_some(answer)
    }

    /// The object that a field of one of the JVM's own structures refers to.
    pub fn root(&self, space: &AddressSpace, structure: u64, offset: u64) -> Option<Object> {
        let mut reference = space.pointer(structure, offset)?;
        if self.has_handles {
            reference = space.pointer(reference, 0)?;
        }
        self.collector.object_of(space, reference)
    }

    /// The object that a field of another object refers to. `None` also if the field is null.
    pub fn field(&self, space: &AddressSpace, object: Object, offset: u64) -> Option<Object> {
        match self.references {
            Some(compression) => compression.expand(space.int(object.0, offset)?.into()).map(Object),
            None => self.collector.object_of(space, space.pointer(object.0, offset)?),
        }
    }

    pub fn class_of(&self, space: &AddressSpace, object: Object) -> Option<Class> {
        let address = match self.class_pointer {
            ClassPointer::Whole { offset } => space.pointer(object.0, offset),
            ClassPointer::Compressed { offset, compression } => {
                compression.expand(space.int(object.0, offset)?.into())
            }
            ClassPointer::InMarkWord { shift, compression } => {
                compression.expand(space.word(object.0, 0)?.checked_shr(shift)?)
            }
        };
        address.map(Class)
    }
}

impl Collector {
    fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        let is_on = |flag| tables.flag(space, flag) == Some(true);
        if is_on("UseZGC") {
            return Self::z(space, tables);
        }
        if !STOPPING_COLLECTORS.iter().any(|flag| is_on(flag)) {
            return None;
        }
        let heap = space.pointer(tables.address("Universe::_collectedHeap")?, 0)?;
        let is_active = tables
            .offset("CollectedHeap::_is_stw_gc_active")
            .or_else(|| tables.offset("CollectedHeap::_is_gc_active"))?;
        Some(Self::Stopping {
            is_active: heap.checked_add(is_active)?,
            collections: heap.checked_add(tables.offset("CollectedHeap::_total_collections")?)?,
        })
    }

    fn z(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        // JDK 21 to 23 have two collectors of this name, and the variables below are those of the generational one.
        if tables.flag(space, "ZGenerational") == Some(false) {
            return None;
        }
        let globals = space.pointer(tables.address("ZGlobalsForVMStructs::_instance_p")?, 0)?;
        let variable =
            |name| space.pointer(globals, tables.offset(&format!("ZGlobalsForVMStructs::{name}"))?);
        match variable("_ZPointerLoadBadMask") {
            Some(bad_bits) => Some(Self::Z { bad_bits, shift: Some(variable("_ZPointerLoadShift")?) }),
            None => Some(Self::Z { bad_bits: variable("_ZAddressBadMask")?, shift: None }),
        }
    }

    /// A number that changes whenever objects start to move. `None` during a pause in which they move.
    fn epoch(&self, space: &AddressSpace) -> Option<u64> {
        match *self {
            Self::Stopping { is_active, collections } => {
                let mut active = [0];
                let mut count = [0; 4];
                space.read([(is_active, &mut active[..]), (collections, &mut count[..])])?;
                (active == [0]).then_some(u32::from_ne_bytes(count).into())
            }
            Self::Z { bad_bits, .. } => space.word(bad_bits, 0),
        }
    }

    /// Decodes a reference that takes a whole word. `None` if the reference is null or may be out of date.
    fn object_of(&self, space: &AddressSpace, reference: u64) -> Option<Object> {
        let Self::Z { bad_bits, shift } = *self else { return Some(Object(reference)) };
        if reference & space.word(bad_bits, 0)? != 0 {
            return None;
        }
        let address = match shift {
            Some(shift) => reference.checked_shr(space.word(shift, 0)? as u32)?,
            None => reference,
        };
        (address != 0).then_some(Object(address))
    }
}

impl ClassPointer {
    fn new(space: &AddressSpace, tables: &Tables) -> Option<Self> {
        // A JDK that lacks the flag always compresses.
        if tables.flag(space, "UseCompressedClassPointers") == Some(false) {
            return Some(Self::Whole { offset: tables.offset("oopDesc::_metadata._klass")? });
        }
        let compression = Compression::read(space, tables, "CompressedKlassPointers", "_narrow_klass")?;
        if tables.flag(space, "UseCompactObjectHeaders") == Some(true) {
            let shift = tables.constant("markWord::klass_shift")?.try_into().ok()?;
            return Some(Self::InMarkWord { shift, compression });
        }
        let offset = tables
            .offset("oopDesc::_compressed_klass")
            .or_else(|| tables.offset("oopDesc::_metadata._compressed_klass"))?;
        Some(Self::Compressed { offset, compression })
    }
}

impl Compression {
    /// The two variables are in `class`. Older JDKs have them in a structure named `member`, there or in `Universe`.
    fn read(space: &AddressSpace, tables: &Tables, class: &str, member: &str) -> Option<Self> {
        let prefixes = [format!("{class}::"), format!("{class}::{member}."), format!("Universe::{member}.")];
        let variable = |name| prefixes.iter().find_map(|prefix| tables.address(&format!("{prefix}{name}")));
        Some(Self { base: space.word(variable("_base")?, 0)?, shift: space.int(variable("_shift")?, 0)? })
    }

    /// `None` for null.
    fn expand(self, narrow: u64) -> Option<u64> {
        if narrow == 0 {
            return None;
        }
        self.base.checked_add(narrow.checked_shl(self.shift)?)
    }
}
