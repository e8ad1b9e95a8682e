//! Each process's CPU time less its samples. All times are in nanoseconds.
//!
//! A process that ends between two readings is not missed: the kernel adds its time to its parent's count for children.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// A shortfall of less than one part in so many is within what perf's clock and the kernel's count differ by.
const TOLERANCE: i64 = 50;
/// After so much CPU time without a shortfall, the small differences are forgotten, so that they do not add up.
const LONGEST_MEMORY: i64 = 20_000_000_000;

/// What the kernel has counted for a process.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub(super) own: u64,
    /// The time of the descendants that have ended and have been collected.
    pub(super) children: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Shortfall {
    pub(super) pid: u32,
    /// It is never 0.
    pub(super) periods: u64,
}

pub(super) struct Ledger {
    accounts: FxHashMap<u32, Account>,
    /// A parent has a lower serial number than its children.
    last_serial: u64,
    least_shortfall: i64,
    /// The CPU time since shortfalls were last taken or forgotten.
    turnover: i64,
}

#[derive(Default)]
struct Account {
    serial: u64,
    parent: u32,
    /// How much of the kernel's counts has been added to a balance.
    counted: Reading,
    /// The time without samples. By chance it may be negative.
    balance: i64,
}

impl Ledger {
    pub(super) fn new(least_shortfall: u64) -> Self {
        Self {
            accounts: FxHashMap::default(),
            last_serial: 0,
            least_shortfall: least_shortfall as i64,
            turnover: 0,
        }
    }

    /// Adds a process whose time up to the reading `start` does not count. Its samples may have come first.
    pub(super) fn add(&mut self, pid: u32, parent: u32, start: Reading) {
        let account = self.accounts.entry(pid).or_default();
        if account.serial == 0 {
            self.last_serial += 1;
            *account = Account { serial: self.last_serial, parent, counted: start, balance: account.balance };
        }
    }

    pub(super) fn note_sample(&mut self, pid: u32, time: u64) {
        let account = self.accounts.entry(pid).or_default();
        account.balance = account.balance.saturating_sub_unsigned(time);
    }

    /// Takes new readings. `read` returns `None` for a process that is gone.
    ///
    /// Parents are read first. So if a parent's count includes a child, then that child is found to be gone.
    pub(super) fn update(&mut self, mut read: impl FnMut(u32) -> Option<Reading>) {
        let mut pids: Vec<u32> = self.accounts.keys().copied().collect();
        pids.sort_by_key(|pid| self.accounts[pid].serial);
        let readings: Vec<_> = pids.into_iter().map(|pid| (pid, read(pid))).collect();
        for (pid, reading) in readings.into_iter().rev() {
            match reading {
                Some(reading) => self.count(pid, reading),
                None => self.close(pid),
            }
        }
    }

    fn count(&mut self, pid: u32, reading: Reading) {
        // Nothing says since when a process has been sampled that was never added.
        let Some(account) = self.accounts.get_mut(&pid).filter(|account| account.serial != 0) else { return };
        let counted = &mut account.counted;
        let new_time =
            reading.own.saturating_sub(counted.own) + reading.children.saturating_sub(counted.children);
        counted.own = counted.own.max(reading.own);
        counted.children = counted.children.max(reading.children);
        account.balance = account.balance.saturating_add_unsigned(new_time);
        self.turnover = self.turnover.saturating_add_unsigned(new_time);
    }

    /// Moves the account of a process that is gone to its parent, whose count for children has all its time now.
    fn close(&mut self, pid: u32) {
        let Some(closed) = self.accounts.remove(&pid) else { return };
        if let Some(parent) = self.accounts.get_mut(&closed.parent) {
            parent.counted.children += closed.counted.own + closed.counted.children;
            parent.balance = parent.balance.saturating_add(closed.balance);
        }
    }

    /// If the samples of all processes together fall short, returns who lacks how many, the largest first.
    pub(super) fn take_shortfalls(
        &mut self,
        period: u64,
        is_eligible: impl Fn(u32) -> bool,
    ) -> Vec<Shortfall> {
        let known = self.accounts.values().filter(|account| account.serial != 0);
        let mut total = known.fold(0i64, |sum, account| sum.saturating_add(account.balance));
        if total < self.least_shortfall.max(self.turnover / TOLERANCE) {
            if self.turnover > LONGEST_MEMORY {
                self.forget_balances();
            }
            return Vec::new();
        }

        self.turnover = 0;
        let mut debtors: Vec<_> =
            self.accounts.iter_mut().filter(|(_, account)| account.balance > 0).collect();
        debtors.sort_by_key(|(pid, account)| (Reverse(account.balance), **pid));
        let mut shortfalls = Vec::new();
        for (&pid, account) in debtors {
            let periods = account.balance.min(total) as u64 / period;
            if periods > 0 && is_eligible(pid) {
                account.balance -= (periods * period) as i64;
                total -= (periods * period) as i64;
                shortfalls.push(Shortfall { pid, periods });
            }
        }
        shortfalls
    }

    fn forget_balances(&mut self) {
        self.turnover = 0;
        for account in self.accounts.values_mut() {
            account.balance = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: u32 = 9;
    const CHILD: u32 = 2;

    fn family() -> Ledger {
        let mut ledger = Ledger::new(50);
        ledger.add(PARENT, 1, Reading { own: 7000, children: 300 });
        ledger.add(CHILD, PARENT, Reading::default());
        ledger
    }

    fn shortfalls(ledger: &mut Ledger, parent: Reading, child: Option<u64>) -> Vec<Shortfall> {
        ledger.update(
            |pid| if pid == PARENT { Some(parent) } else { Some(Reading { own: child?, children: 0 }) },
        );
        ledger.take_shortfalls(10, |_| true)
    }

    #[test]
    fn a_childs_time_counts_once_although_its_parent_gets_it_at_its_end() {
        let mut ledger = family();
        let first = shortfalls(&mut ledger, Reading { own: 7000, children: 300 }, Some(1000));
        assert_eq!(first, [Shortfall { pid: CHILD, periods: 100 }]);
        ledger.note_sample(CHILD, 400);
        let last = shortfalls(&mut ledger, Reading { own: 7000, children: 1800 }, None);
        assert_eq!(last, [Shortfall { pid: PARENT, periods: 10 }]);
    }

    #[test]
    fn chance_and_small_differences_give_no_shortfall() {
        let mut ledger = family();
        ledger.note_sample(PARENT, 100_000);
        assert_eq!(shortfalls(&mut ledger, Reading { own: 106_900, children: 300 }, Some(140)), []);
        assert_eq!(shortfalls(&mut ledger, Reading { own: 108_000, children: 300 }, Some(140)), []);
    }
}
