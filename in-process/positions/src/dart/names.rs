//! Dart spells one function in several ways. Frames get the spelling of its perf map.

use std::collections::{BTreeMap, BTreeSet};

/// Past this number, the names start anew.
const MOST_NAMES: usize = 200_000;

/// The names in the perf map, such as `dart.core_StringBuffer_get_length`.
#[derive(Default)]
pub(super) struct Names {
    /// Each is reversed, since the log gives only its end.
    backwards: BTreeSet<Vec<u8>>,
    /// The size and the name of optimised code whose positions have not come yet, by its address.
    waiting: BTreeMap<usize, (usize, String)>,
}

impl Names {
    pub(super) fn add(&mut self, name: &[u8], address: usize, size: usize) {
        if self.backwards.len().max(self.waiting.len()) >= MOST_NAMES {
            *self = Self::default();
        }
        let plain = name.strip_prefix(b"*").inspect(|_| {
            self.waiting.insert(address, (size, String::from_utf8_lossy(name).into_owned()));
        });
        self.backwards.insert(plain.unwrap_or(name).iter().rev().copied().collect());
    }

    pub(super) fn take_code(&mut self, address: usize) -> Option<(usize, String)> {
        self.waiting.remove(&address)
    }

    /// The name of optimised code for `Class_member`. It has the library in front, if only one has such a member.
    pub(super) fn in_full(&self, member: &str) -> String {
        let end: Vec<_> = member.bytes().rev().chain([b'_']).collect();
        let mut found = self.backwards.range(end.clone()..).take_while(|name| name.starts_with(&end));
        match (found.next(), found.next()) {
            (Some(only), None) if !self.backwards.contains(&end[..member.len()]) => {
                format!("*{}", String::from_utf8_lossy(&only.iter().rev().copied().collect::<Vec<_>>()))
            }
            _ => format!("*{member}"),
        }
    }
}

/// From `Class.get:x` or `::.f.<anonymous closure>`, as comments have it, to `Class_get_x`.
pub(super) fn as_in_map(qualified: &str) -> String {
    let Some((class, member)) = qualified.split_once('.') else { return qualified.to_owned() };
    let is_constructor = member.strip_prefix(class).is_some_and(|rest| rest.starts_with('.'));
    let member = member.replace(':', "_");
    format!("{class}_{}", if is_constructor { member } else { member.replace('.', "_") })
}
