//! Reads objects, and knows the few classes through which tasks are linked.

use std::hash::{BuildHasher, Hasher};

use jitperf_sampler::MemoryReader;
use rustc_hash::{FxBuildHasher, FxHasher};

use crate::layout::Layout;

const REMEMBERED_CLASSES: usize = 256;
/// So many bytes hold each name that [`ObjectKind::named`] knows, and its end.
const NAME_SIZE: usize = 32;
/// A subclass of a future or a task is known through at most so many bases.
const MOST_BASES: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ObjectKind {
    /// A coroutine or an asynchronous generator. While its task is suspended, it is at an `await`.
    Coroutine,
    /// It may be at a `yield from`, or at a plain `yield`.
    Generator,
    /// It passes each step on to the object in its first field.
    Delegate,
    /// What `await` makes of a future, which is in its first field.
    FutureIterator,
    Future,
    Task,
    Function,
    /// A method that is bound to the object in its second field.
    Method,
    BuiltinMethod,
    /// In 3.9, the callback that wakes the task in its first field.
    TaskWakeup,
    /// Up to 3.11, a thread's dict has this, with the running loop in its first field.
    LoopHolder,
    Partial,
    Int,
    None,
    #[default]
    Other,
}

impl ObjectKind {
    fn named(class_name: &[u8]) -> Self {
        match class_name {
            b"coroutine" | b"async_generator" => Self::Coroutine,
            b"generator" => Self::Generator,
            b"coroutine_wrapper"
            | b"async_generator_asend"
            | b"async_generator_athrow"
            | b"anext_awaitable" => Self::Delegate,
            b"_asyncio.FutureIter" => Self::FutureIterator,
            b"_asyncio.Future" => Self::Future,
            b"_asyncio.Task" => Self::Task,
            b"function" => Self::Function,
            b"method" => Self::Method,
            b"builtin_function_or_method" => Self::BuiltinMethod,
            b"TaskWakeupMethWrapper" => Self::TaskWakeup,
            b"_RunningLoopHolder" => Self::LoopHolder,
            b"functools.partial" => Self::Partial,
            b"int" => Self::Int,
            b"NoneType" => Self::None,
            _ => Self::Other,
        }
    }
}

/// The kinds of the classes that have been seen, in a hash table in which one class may displace another.
pub(super) struct KnownClasses(Vec<KnownClass>);

#[derive(Clone, Copy, Default)]
struct KnownClass {
    /// A hash of the class's address and of its process.
    key: u64,
    kind: ObjectKind,
}

impl KnownClasses {
    pub(super) fn new() -> Self {
        Self(vec![KnownClass::default(); REMEMBERED_CLASSES])
    }
}

/// The objects of one process, for one reading.
pub(super) struct Heap<'a> {
    pub(super) layout: &'a Layout,
    pub(super) memory: &'a mut MemoryReader,
    classes: &'a mut KnownClasses,
    /// Tells the process from others.
    salt: u64,
    /// A hash of all that has been read. Two readings with the same hash have seen the same.
    seen: FxHasher,
}

impl<'a> Heap<'a> {
    pub(super) fn new(
        layout: &'a Layout,
        memory: &'a mut MemoryReader,
        classes: &'a mut KnownClasses,
        salt: u64,
    ) -> Self {
        Self { layout, memory, classes, salt, seen: FxHasher::default() }
    }

    pub(super) fn word(&mut self, structure: u64, offset: u64) -> Option<u64> {
        let word = self.memory.fields(structure.checked_add(offset)?, 8)?.word(0);
        self.note(word);
        Some(word)
    }

    pub(super) fn int(&mut self, structure: u64, offset: u64) -> Option<i32> {
        let int = self.memory.fields(structure.checked_add(offset)?, 4)?.int(0);
        self.note(int as u64);
        Some(int)
    }

    pub(super) fn byte(&mut self, structure: u64, offset: u64) -> Option<u8> {
        let byte = self.memory.fields(structure.checked_add(offset)?, 1)?.byte(0);
        self.note(byte.into());
        Some(byte)
    }

    /// The word with this index, counted from the end of the header that all objects have.
    pub(super) fn field(&mut self, object: u64, index: u64) -> Option<u64> {
        self.word(object, self.layout.builtins.header + 8 * index)
    }

    /// An item of a tuple. `None` if the tuple is shorter.
    pub(super) fn tuple_item(&mut self, tuple: u64, index: u64) -> Option<u64> {
        if index >= self.word(tuple, self.layout.object.length)? {
            return None;
        }
        self.word(tuple, self.layout.builtins.tuple_items + 8 * index)
    }

    /// Adds a value that was read in another way to the hash of this reading.
    pub(super) fn note(&mut self, value: u64) {
        self.seen.write_u64(value);
    }

    pub(super) fn hash_of_reading(&self) -> u64 {
        self.seen.finish()
    }

    /// `None` if there is no object at this address.
    pub(super) fn kind_of(&mut self, object: u64) -> Option<ObjectKind> {
        if object == 0 {
            return None;
        }
        let class = self.word(object, self.layout.object.class)?;
        let key = FxBuildHasher.hash_one((self.salt, class));
        let slot = key as usize % REMEMBERED_CLASSES;
        if self.classes.0[slot].key != key {
            self.classes.0[slot] = KnownClass { key, kind: self.kind_of_class(class)? };
        }
        Some(self.classes.0[slot].kind)
    }

    fn kind_of_class(&mut self, mut class: u64) -> Option<ObjectKind> {
        for _ in 0..MOST_BASES {
            let name = self.memory.word(class, self.layout.builtins.class_name)?;
            let name = self.memory.fields(name, NAME_SIZE)?.0.split(|&byte| byte == 0).next()?;
            let kind = ObjectKind::named(name);
            class = self.memory.word(class, self.layout.builtins.base)?;
            if kind != ObjectKind::Other || class == 0 {
                return Some(kind);
            }
        }
        Some(ObjectKind::Other)
    }
}
