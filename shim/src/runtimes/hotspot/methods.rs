//! What the JVM says of a method.

use std::collections::BTreeMap;
use std::sync::Arc;

use jitperf_guest::Shared;
use jitperf_positions::Frame;

use super::ffi::{Class, Jvmti, Method};
use super::names;

/// Bounds the memory for a program that goes on making classes.
const MOST_REMEMBERED: usize = 20_000;

/// A method is inlined in many others. The JVM does not use an id twice.
static REMEMBERED: Shared<BTreeMap<Method, Arc<Description>>> = Shared::new();

/// What the methods of one class share.
pub(super) struct Owner {
    descriptor: String,
    file: String,
}

impl Owner {
    pub(super) fn new(jvmti: Jvmti, class: Class) -> Option<Self> {
        let descriptor = jvmti.descriptor(class)?;
        let file = jvmti.source_file(class).map(|file| names::source_path(&descriptor, &file));
        Some(Self { descriptor, file: file.unwrap_or_default() })
    }
}

#[derive(Default)]
pub(super) struct Description {
    pub(super) name: String,
    pub(super) file: String,
    /// The first bytecode of each line, and its number, in order of the bytecodes.
    pub(super) lines: Vec<(u32, u32)>,
}

impl Description {
    pub(super) fn new(jvmti: Jvmti, owner: &Owner, method: Method) -> Option<Self> {
        let (name, signature) = jvmti.name_and_signature(method)?;
        let mut lines = jvmti.lines(method).unwrap_or_default();
        lines.sort_unstable();
        Some(Self {
            name: names::method(&owner.descriptor, &name, &signature),
            file: owner.file.clone(),
            lines,
        })
    }

    pub(super) fn of(jvmti: Jvmti, method: Method) -> Arc<Self> {
        REMEMBERED.with(|all| all.get(&method).cloned()).unwrap_or_else(|| {
            let owner = jvmti.class_of(method).and_then(|class| Owner::new(jvmti, class));
            let new = Arc::new(owner.and_then(|owner| Self::new(jvmti, &owner, method)).unwrap_or_default());
            REMEMBERED.with(|all| {
                if all.len() >= MOST_REMEMBERED {
                    all.clear();
                }
                all.insert(method, Arc::clone(&new));
            });
            new
        })
    }

    /// The prologue has bytecode -1, and counts as the first line.
    pub(super) fn frame(&self, bytecode: i64) -> Frame<'_> {
        let started = self.lines.partition_point(|&(first, _)| i64::from(first) <= bytecode.max(0));
        let line = |row: Option<&(u32, u32)>| row.map_or(0, |&(_, line)| line);
        let (first_line, line) = (line(self.lines.first()), line(self.lines[..started].last()));
        Frame { name: &self.name, file: &self.file, first_line, line, column: 0 }
    }
}
