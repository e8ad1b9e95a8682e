//! What the JVM says of a method.

use std::collections::BTreeMap;
use std::sync::Arc;

use jitperf_guest::Shared;
use jitperf_positions::Frame;

use super::ffi::{ClassRef, Jvmti, MethodId};
use super::names;

/// Bounds the memory for a program that goes on making classes.
const MOST_REMEMBERED: usize = 20_000;

/// A cache, since a method may be inlined in many others. It cannot go stale, as the JVM does not use an id twice.
static REMEMBERED: Shared<BTreeMap<MethodId, Arc<MethodDescription>>> = Shared::new();

/// What the methods of one class share.
pub(super) struct ClassDescription {
    descriptor: String,
    file: String,
}

impl ClassDescription {
    pub(super) fn new(jvmti: Jvmti, class: ClassRef) -> Option<Self> {
        let descriptor = jvmti.descriptor(class)?;
        let file = jvmti.source_file(class).map(|file| names::source_path(&descriptor, &file));
        Some(Self { descriptor, file: file.unwrap_or_default() })
    }
}

/// A method's name and source. The default is for a method of which the JVM says nothing.
#[derive(Default)]
pub(super) struct MethodDescription {
    pub(super) name: String,
    pub(super) file: String,
    /// The first bytecode of each line, and its number, in order of the bytecodes.
    pub(super) lines: Vec<(u32, u32)>,
}

impl MethodDescription {
    pub(super) fn new(jvmti: Jvmti, class: &ClassDescription, method: MethodId) -> Option<Self> {
        let (name, signature) = jvmti.name_and_signature(method)?;
        let mut lines = jvmti.lines(method).unwrap_or_default();
        lines.sort_unstable();
        Some(Self {
            name: names::method(&class.descriptor, &name, &signature),
            file: class.file.clone(),
            lines,
        })
    }

    pub(super) fn cached(jvmti: Jvmti, method: MethodId) -> Arc<Self> {
        if let Some(known) = REMEMBERED.with(|remembered| remembered.get(&method).cloned()) {
            return known;
        }
        let class = jvmti.class_of(method).and_then(|class| ClassDescription::new(jvmti, class));
        let description =
            Arc::new(class.and_then(|class| Self::new(jvmti, &class, method)).unwrap_or_default());
        REMEMBERED.with(|remembered| {
            if remembered.len() >= MOST_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(method, Arc::clone(&description));
        });
        description
    }

    /// The line of the first bytecode, or 0.
    pub(super) fn first_line(&self) -> u32 {
        self.lines.first().map_or(0, |&(_, line)| line)
    }

    /// The place in the source of the bytecode with this index. The prologue has index -1, and counts as index 0.
    pub(super) fn frame(&self, index: i64) -> Frame<'_> {
        let lines_begun = self.lines.partition_point(|&(start, _)| i64::from(start) <= index.max(0));
        let line = self.lines[..lines_begun].last().map_or(0, |&(_, line)| line);
        Frame { name: &self.name, file: &self.file, first_line: self.first_line(), line, column: 0 }
    }
}
