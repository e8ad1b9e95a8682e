//! Finds the same function in two profiles, although lines have moved or the program lies elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::View;
use crate::names::{Function, Kind};

/// A function without its position. Namesakes in one file become one.
type Key<'a> = (&'a str, Kind, &'a str);

pub(crate) struct Pairs {
    /// As they are after the change, if they still are.
    pub(crate) functions: Vec<Function>,
    /// For each side and each of its functions, an index into `functions`.
    indices: [FxHashMap<u32, u32>; 2],
}

impl Pairs {
    pub(super) fn new(views: &[View; 2]) -> Self {
        let [before, after] = views.each_ref().map(functions_by_key);
        let moved = moved(&before, &after);
        let mut members = BTreeMap::<Key, [Vec<u32>; 2]>::new();
        for (side, functions) in [before, after].into_iter().enumerate() {
            for (key, functions) in functions {
                members.entry(moved.get(&key).copied().unwrap_or(key)).or_default()[side].extend(functions);
            }
        }
        let mut pairs = Self { functions: Vec::new(), indices: Default::default() };
        for (index, sides) in (0..).zip(members.into_values()) {
            let side = usize::from(!sides[1].is_empty());
            let function = views[side].function(sides[side][0]);
            let start = if sides.iter().any(|it| it.len() > 1) { (0, 0) } else { function.start };
            pairs.functions.push(Function { start, ..function.clone() });
            for (indices, functions) in pairs.indices.iter_mut().zip(sides) {
                indices.extend(functions.into_iter().map(|function| (function, index)));
            }
        }
        pairs
    }

    pub(crate) fn of(&self, side: usize, function: u32) -> u32 {
        self.indices[side][&function]
    }
}

fn functions_by_key<'a>(view: &'a View) -> BTreeMap<Key<'a>, BTreeSet<u32>> {
    let mut functions = BTreeMap::<_, BTreeSet<_>>::new();
    for index in (0..view.names.places.len() as u32).map(|place| view.function_of(place)) {
        let Function { name, kind, home, .. } = view.function(index);
        functions.entry((&**name, *kind, &**home)).or_default().insert(index);
    }
    functions
}

/// Pairs the functions of files that only one side has: by name and ever less of the path, wherever that leaves
/// one candidate on each side.
fn moved<'a, T>(before: &BTreeMap<Key<'a>, T>, after: &BTreeMap<Key<'a>, T>) -> BTreeMap<Key<'a>, Key<'a>> {
    let homes = [before, after].map(|side| side.keys().map(|key| key.2).collect::<BTreeSet<_>>());
    let mut single: Vec<_> = [before, after]
        .into_iter()
        .enumerate()
        .flat_map(|(side, keys)| keys.keys().map(move |&key| (side, key)))
        .filter(|(side, key)| !homes[1 - side].contains(key.2))
        .collect();
    let mut moved = BTreeMap::new();
    for parts in (0..4).rev() {
        let mut candidates = BTreeMap::<_, Vec<_>>::new();
        for (side, key) in std::mem::take(&mut single) {
            let end: Vec<_> = key.2.rsplit('/').take(parts).collect();
            candidates.entry((key.0, key.1, end)).or_default().push((side, key));
        }
        for candidates in candidates.into_values() {
            match candidates[..] {
                [(0, old), (1, new)] | [(1, new), (0, old)] => drop(moved.insert(old, new)),
                _ => single.extend(candidates),
            }
        }
    }
    moved
}
