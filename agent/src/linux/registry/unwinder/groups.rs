//! For libgcc up to 12, which walks a list of all registered objects for each frame of each exception.
//!
//! An object here is an array of the tables of many neighbouring functions. libgcc looks only into the last object that
//! starts at or below an address, so groups must not interleave. It sorts an object once, at its first use, so a change
//! registers a new array and then deregisters the old one.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::library::{ArrayCalls, Object};
use super::table::FunctionTable;
use super::{Functions, PAGE, Strategy};

/// A change copies a group's array, and the next exception sorts it.
const MAX_MEMBERS: usize = 512;
/// A group does not span a free page, where another JIT's table would hide the functions above it. But with more
/// groups than this, the length of the list is the greater danger.
const MANY_GROUPS: usize = 512;

pub(super) struct Groups {
    /// In ascending order. A group has the functions that start between its own start and the next group's.
    groups: Vec<Group>,
    objects: Objects,
}

struct Group {
    /// It holds all the members, and does not shrink when they go.
    span: Range<u64>,
    array: RegisteredArray,
}

impl Group {
    fn is_full(&self) -> bool {
        self.array.members().len() == MAX_MEMBERS
    }
}

impl Groups {
    pub(super) fn new(calls: ArrayCalls) -> Self {
        Self {
            groups: Vec::new(),
            objects: Objects { calls, retired: VecDeque::new(), spare_pointers: Vec::new() },
        }
    }

    /// How many groups start at or below an address.
    fn count_up_to(&self, address: u64) -> usize {
        self.groups.partition_point(|group| group.span.start <= address)
    }

    /// The index of the group that a new function should join.
    fn group_for(&self, code: &Range<u64>) -> Option<usize> {
        let can_reach =
            |group: &Group, gap: u64| !group.is_full() && (gap < PAGE || self.groups.len() >= MANY_GROUPS);
        let next = self.count_up_to(code.start);
        if let Some(below) = self.groups[..next].last() {
            if code.start < below.span.end || can_reach(below, code.start - below.span.end) {
                return Some(next - 1);
            }
        }
        let above = self.groups.get(next)?;
        can_reach(above, above.span.start.saturating_sub(code.end)).then_some(next)
    }

    /// Makes two groups of a full one.
    fn split(&mut self, index: usize, functions: &Functions) {
        let full = self.groups.remove(index);
        let members: Vec<_> =
            functions.range(full.span.clone()).take(MAX_MEMBERS).map(|(_, table)| table).collect();
        for half in members.rchunks(MAX_MEMBERS / 2) {
            let fdes: Vec<_> = half.iter().map(|table| table.fde_address()).collect();
            let span = half[0].code.start..half[half.len() - 1].code.end;
            self.groups.insert(index, Group { span, array: self.objects.register(&fdes, &[]) });
        }
        self.objects.deregister(full.array);
    }
}

impl Strategy for Groups {
    fn add(&mut self, table: &mut FunctionTable, functions: &mut Functions) {
        let code = &table.code;
        let mut found = self.group_for(code);
        while let Some(full) = found.filter(|&index| self.groups[index].is_full()) {
            self.split(full, functions);
            found = self.group_for(code);
        }
        let Some(index) = found else {
            let array = self.objects.register(&[table.fde_address()], &[]);
            self.groups.insert(self.count_up_to(code.start), Group { span: code.clone(), array });
            return;
        };
        let group = &mut self.groups[index];
        group.span = group.span.start.min(code.start)..group.span.end.max(code.end);
        let array = self.objects.register(group.array.members(), &[table.fde_address()]);
        self.objects.deregister(mem::replace(&mut group.array, array));
    }

    fn remove(&mut self, table: &FunctionTable, _: &Functions) {
        let Some(index) = self.count_up_to(table.code.start).checked_sub(1) else { return };
        let members = self.groups[index].array.members();
        let Some(place) = members.iter().position(|&fde| fde == table.fde_address()) else { return };
        let old = if members.len() == 1 {
            self.groups.remove(index).array
        } else {
            let array = self.objects.register(&members[..place], &members[place + 1..]);
            mem::replace(&mut self.groups[index].array, array)
        };
        self.objects.deregister(old);
    }
}

/// It must be given to [`Objects::deregister`] before any of its members' tables is dropped.
struct RegisteredArray {
    /// An empty table, the members' FDEs, and a null pointer.
    pointers: Vec<usize>,
    object: Box<Object>,
}

impl RegisteredArray {
    fn members(&self) -> &[usize] {
        &self.pointers[1..self.pointers.len() - 1]
    }
}

struct Objects {
    calls: ArrayCalls,
    /// Objects in which an FDE may have been found, oldest first.
    retired: VecDeque<RetiredObject>,
    /// The last array that was deregistered, whose memory serves for the next.
    spare_pointers: Vec<usize>,
}

struct RetiredObject {
    since: Instant,
    _object: Box<Object>,
}

impl Objects {
    /// Registers the FDEs of both slices as one array.
    fn register(&mut self, first: &[usize], second: &[usize]) -> RegisteredArray {
        /// libgcc ignores the deregistration of an array whose first 32 bits are zero. The second half of this word is
        /// an empty table whose address cannot end so.
        static ZEROS: AtomicU64 = AtomicU64::new(0);
        let empty_table = ZEROS.as_ptr().expose_provenance() + 4;
        let mut pointers = mem::take(&mut self.spare_pointers);
        pointers.clear();
        pointers.reserve(first.len() + second.len() + 2);
        for part in [&[empty_table], first, second, &[0]] {
            pointers.extend_from_slice(part);
        }
        let array = RegisteredArray { pointers, object: Box::default() };
        // SAFETY: the array, its tables and the object stay in place until `deregister`.
        unsafe { (self.calls.register)(array.pointers.as_ptr().expose_provenance(), &*array.object) };
        array
    }

    /// Workaround "late reader": libgcc reads from an object just after it has given up its lock. So an object that it
    /// has searched is kept for far longer than a thread can be held up there.
    fn deregister(&mut self, array: RegisteredArray) {
        const KEPT_FOR: Duration = Duration::from_secs(10);
        /// A process that has been stopped has aged without running, so time alone is not enough.
        const KEPT_AT_LEAST: usize = 4096;
        // SAFETY: the array is registered, and its tables are still in memory.
        unsafe { (self.calls.deregister)(array.pointers.as_ptr().expose_provenance()) };
        self.spare_pointers = array.pointers;
        // The first word is the lowest address, which libgcc works out at the first search.
        if array.object[0].load(Relaxed) == usize::MAX {
            return;
        }
        self.retired.push_back(RetiredObject { since: Instant::now(), _object: array.object });
        while self.retired.len() > KEPT_AT_LEAST && self.retired[0].since.elapsed() > KEPT_FOR {
            self.retired.pop_front();
        }
    }
}
