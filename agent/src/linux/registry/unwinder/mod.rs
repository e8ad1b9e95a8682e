//! Registers the producers' rules with the unwinder that the process throws exceptions with.
//!
//! Only libgcc from 13 on stays fast with a table for each function. The others search a list, so they get fewer and
//! larger entries: `groups` for older libgcc, and `windows` for LLVM's libunwind.
//!
//! Other threads unwind meanwhile, and read rules without a lock. So a function that is alive is never without an
//! entry, and rules that have described it stay in memory until it is gone.

mod groups;
mod library;
mod table;
mod windows;

use std::collections::BTreeMap;
use std::ops::Range;

use groups::Groups;
use jitperf_guest::Shared;
use library::{Kind, Library};
use table::FunctionTable;
use windows::Windows;

use super::Listener;
use super::overlap::last_overlapping;
use crate::{Error, Function};

/// The smallest page. A mapping of another JIT fits in no smaller gap.
const PAGE: u64 = 4096;

static REGISTERED: Shared<Option<Registered>> = Shared::new();

/// The live functions that have rules, by their start.
type Functions = BTreeMap<u64, FunctionTable>;

/// A way to give functions to one kind of unwinder.
trait Strategy: Send {
    /// `functions` does not have `table` yet, and has nothing that overlaps it.
    fn add(&mut self, table: &mut FunctionTable, functions: &mut Functions);

    /// Hears that `code` has become a function without rules.
    fn clear(&mut self, _code: &Range<u64>, _functions: &mut Functions) {}

    /// `functions` no longer has `table`.
    fn remove(&mut self, _table: &FunctionTable, _functions: &Functions) {}
}

/// Gives each function an entry of its own, which ends with its table.
struct OneByOne(&'static Library);

impl Strategy for OneByOne {
    fn add(&mut self, table: &mut FunctionTable, _: &mut Functions) {
        table.register_alone(self.0);
    }
}

struct Registered {
    functions: Functions,
    strategy: Box<dyn Strategy>,
}

impl Registered {
    fn new(library: &'static Library) -> Self {
        let strategy: Box<dyn Strategy> = match library.kind {
            Kind::LibgccWithTree => Box::new(OneByOne(library)),
            Kind::LibgccWithList(calls) => Box::new(Groups::new(calls)),
            Kind::Llvm => Box::new(Windows::new(library)),
        };
        Self { functions: Functions::new(), strategy }
    }

    fn add(&mut self, code: Range<u64>, rules: Option<&[u8]>) {
        while let Some((start, old)) = last_overlapping(&self.functions, &code, |table| table.code.end) {
            // A replay logs functions again while other threads are running them.
            if old.code == code && Some(old.instructions()) == rules {
                return;
            }
            self.remove(start);
        }
        let Some(instructions) = rules else {
            self.strategy.clear(&code, &mut self.functions);
            return;
        };
        let mut table = FunctionTable::new(code, instructions);
        self.strategy.add(&mut table, &mut self.functions);
        self.functions.insert(table.code.start, table);
    }

    fn find(&self, code: &Range<u64>) -> Option<&FunctionTable> {
        self.functions.get(&code.start).filter(|table| table.code == *code)
    }

    fn remove(&mut self, start: u64) {
        if let Some(table) = self.functions.remove(&start) {
            self.strategy.remove(&table, &self.functions);
        }
    }
}

pub(super) fn if_linked() -> Option<&'static dyn Listener> {
    Some(&Unwinder)
}

struct Unwinder;

impl Listener for Unwinder {
    fn prepare(&self) -> Result<(), Error> {
        Library::of_process().map(drop)
    }

    fn add(&self, function: &Function<'_>, rules: Option<&[u8]>) -> Result<(), Error> {
        change(|registered| {
            registered.add(function.address..function.address + function.size() as u64, rules)
        })
    }

    fn relocate(&self, code: Range<u64>, new_address: u64) -> Result<(), Error> {
        change(|registered| {
            let rules = registered.find(&code).map(|table| table.instructions().to_vec());
            if rules.is_some() {
                registered.remove(code.start);
            }
            registered.add(new_address..new_address + (code.end - code.start), rules.as_deref());
        })
    }

    fn remove(&self, code: Range<u64>) -> Result<(), Error> {
        change(|registered| {
            if registered.find(&code).is_some() {
                registered.remove(code.start);
            }
        })
    }
}

fn change(work: impl FnOnce(&mut Registered)) -> Result<(), Error> {
    let library = Library::of_process()?;
    REGISTERED.with(|registered| work(registered.get_or_insert_with(|| Registered::new(library))));
    Ok(())
}
