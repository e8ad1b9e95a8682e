//! What the JVM says of a method.

use std::collections::BTreeMap;
use std::sync::Arc;

use jitperf_guest::Shared;
use jitperf_positions::Frame;

use super::events::METHOD_LAYOUT;
use super::ffi::{ClassRef, Jvmti, MethodId};
use super::names;
use super::source_map::SourceMap;

/// Bounds the memory for a program that goes on making classes.
const MOST_REMEMBERED: usize = 20_000;

/// A cache, since a method may be inlined in many others. It cannot go stale, as the JVM does not use an id twice.
static REMEMBERED: Shared<BTreeMap<MethodId, Arc<MethodDescription>>> = Shared::new();

/// What the methods of one class share.
pub(super) struct ClassDescription {
    descriptor: String,
    file: Arc<str>,
    source_map: Option<SourceMap>,
}

impl ClassDescription {
    pub(super) fn new(jvmti: Jvmti, class: ClassRef) -> Option<Self> {
        let descriptor = jvmti.descriptor(class)?;
        let file = jvmti.source_file(class).map(|file| names::source_path(&descriptor, &file));
        let file = file.unwrap_or_default().into();
        let layout = METHOD_LAYOUT.get().and_then(Option::as_ref);
        let source_map = layout.and_then(|layout| SourceMap::parse(&layout.source_map(class)?));
        Some(Self { descriptor, file, source_map })
    }

    /// The file and the line that a number in a method's table stands for. `None` if it is the compiler's own.
    fn origin_of(&self, line: u32) -> Option<(Arc<str>, u32)> {
        match &self.source_map {
            Some(map) => map.origin_of(line),
            None => Some((Arc::clone(&self.file), line)),
        }
    }
}

/// A method's name and source. The default is for a method of which the JVM says nothing.
#[derive(Default)]
pub(super) struct MethodDescription {
    pub(super) name: String,
    pub(super) file: Arc<str>,
    /// The line of the first bytecode that comes from `file`, or 0.
    pub(super) first_line: u32,
    /// In order of the bytecodes.
    pub(super) lines: Vec<SourceLine>,
}

pub(super) struct SourceLine {
    /// The index of the line's first bytecode.
    pub(super) start: u32,
    pub(super) file: Arc<str>,
    pub(super) line: u32,
}

impl MethodDescription {
    pub(super) fn new(jvmti: Jvmti, class: &ClassDescription, method: MethodId) -> Option<Self> {
        let (name, signature) = jvmti.name_and_signature(method)?;
        let mut numbers = jvmti.lines(method).unwrap_or_default();
        numbers.sort_unstable();
        let mut lines = Vec::with_capacity(numbers.len());
        for (start, number) in numbers {
            if let Some((file, line)) = class.origin_of(number) {
                lines.push(SourceLine { start, file, line });
            }
        }
        Some(Self {
            name: names::method(&class.descriptor, &name, &signature),
            file: Arc::clone(&class.file),
            first_line: lines.iter().find(|row| row.file == class.file).map_or(0, |row| row.line),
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

    /// The place in the source of the bytecode with this index. The prologue has index -1, and counts as index 0.
    pub(super) fn frame(&self, index: i64) -> Frame<'_> {
        let lines_begun = self.lines.partition_point(|row| i64::from(row.start) <= index.max(0));
        let (file, line) =
            self.lines[..lines_begun].last().map_or((&self.file, 0), |row| (&row.file, row.line));
        Frame { name: &self.name, file, first_line: self.first_line, line, column: 0 }
    }
}
