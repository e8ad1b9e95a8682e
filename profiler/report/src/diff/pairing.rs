//! Finds the same function in two profiles, although lines have moved or the program lies elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Side, Sides};
use crate::View;
use crate::names::{FunctionKind, ShownFunction};

/// The most parts at the end of a path that are compared when a file has moved.
const MOST_PATH_PARTS: usize = 3;

/// A function without its position. Namesakes in one file have the same identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FunctionIdentity<'a> {
    name: &'a str,
    kind: FunctionKind,
    home: &'a str,
}

/// The functions of one view that have each identity.
type FunctionsByIdentity<'a> = BTreeMap<FunctionIdentity<'a>, BTreeSet<u32>>;

pub(crate) struct Pairs {
    /// What is shown for each pair: the later function if there is one, and else the earlier.
    pub(crate) functions: Vec<ShownFunction>,
    /// For each function of a view, an index into `functions`.
    indices: Sides<FxHashMap<u32, usize>>,
}

impl Pairs {
    pub(super) fn new(views: &Sides<View>) -> Self {
        let identities = Sides::from_fn(|side| functions_by_identity(&views[side]));
        let moved = find_moved(&identities);
        let mut groups = BTreeMap::<FunctionIdentity, Sides<Vec<u32>>>::new();
        for side in Side::BOTH {
            for (identity, functions) in &identities[side] {
                let latest = moved.get(identity).unwrap_or(identity);
                groups.entry(*latest).or_default()[side].extend(functions);
            }
        }

        let mut pairs = Self { functions: Vec::new(), indices: Sides::default() };
        for (index, group) in groups.into_values().flat_map(|group| split_by_start(group, views)).enumerate()
        {
            let shown_side = if group.after.is_empty() { Side::Before } else { Side::After };
            let mut shown = views[shown_side].function(group[shown_side][0]).clone();
            let has_namesakes = group.before.len() > 1 || group.after.len() > 1;
            if has_namesakes {
                shown.start = Default::default();
            }
            pairs.functions.push(shown);
            for side in Side::BOTH {
                for &function in &group[side] {
                    pairs.indices[side].insert(function, index);
                }
            }
        }
        pairs
    }

    /// The pair that a view's function belongs to.
    pub(crate) fn index_of(&self, side: Side, function: u32) -> usize {
        self.indices[side][&function]
    }
}

/// Namesakes in one file are told apart by where they start, unless those places have moved.
fn split_by_start(group: Sides<Vec<u32>>, views: &Sides<View>) -> Vec<Sides<Vec<u32>>> {
    let mut by_start = BTreeMap::<_, Sides<Vec<u32>>>::new();
    for side in Side::BOTH {
        for &function in &group[side] {
            by_start.entry(views[side].function(function).start).or_default()[side].push(function);
        }
    }
    let has_start_of_its_own =
        |side: Side| by_start.values().any(|functions| functions[side.other()].is_empty());
    if Side::BOTH.into_iter().all(has_start_of_its_own) {
        vec![group]
    } else {
        by_start.into_values().collect()
    }
}

fn functions_by_identity<'a>(view: &'a View) -> FunctionsByIdentity<'a> {
    let mut functions = FunctionsByIdentity::new();
    for place in 0..view.names.places.len() as u32 {
        let function = view.function_of(place);
        let ShownFunction { name, kind, home, .. } = view.function(function);
        functions.entry(FunctionIdentity { name, kind: *kind, home }).or_default().insert(function);
    }
    functions
}

/// Maps the earlier identity of each function whose file has moved to its later one.
///
/// It looks at the files that only one side has. Their functions are compared by name and by ever less of the end
/// of the path, and are paired as soon as that leaves one candidate on each side.
fn find_moved<'a>(
    identities: &Sides<FunctionsByIdentity<'a>>,
) -> BTreeMap<FunctionIdentity<'a>, FunctionIdentity<'a>> {
    let homes =
        Sides::from_fn(|side| identities[side].keys().map(|identity| identity.home).collect::<BTreeSet<_>>());
    let mut unpaired = Vec::new();
    for side in Side::BOTH {
        for &identity in identities[side].keys() {
            if !homes[side.other()].contains(identity.home) {
                unpaired.push((side, identity));
            }
        }
    }

    let mut moved = BTreeMap::new();
    for path_parts in (0..=MOST_PATH_PARTS).rev() {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (side, identity) in unpaired.drain(..) {
            let end_of_path: Vec<_> = identity.home.rsplit('/').take(path_parts).collect();
            groups.entry((identity.name, identity.kind, end_of_path)).or_default().push((side, identity));
        }
        for candidates in groups.into_values() {
            match candidates[..] {
                [(Side::Before, before), (Side::After, after)]
                | [(Side::After, after), (Side::Before, before)] => {
                    moved.insert(before, after);
                }
                _ => unpaired.extend(candidates),
            }
        }
    }
    moved
}
