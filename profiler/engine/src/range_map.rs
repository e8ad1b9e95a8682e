//! A map from ranges of addresses to values, in which a later value hides what it covers.
//!
//! The entries are kept in pages of bounded size. A fork clones a process's maps, so clones share each page until one of
//! them changes it. The crates for range maps copy all entries instead.

use std::ops::Range;
use std::rc::Rc;

/// A page is split when it has this many entries.
const PAGE: usize = 128;

type Entry<T> = (Range<u64>, T);
type EntryPage<T> = Rc<Vec<Entry<T>>>;

/// Where an entry is, or where a new entry is to go.
#[derive(Clone, Copy)]
struct EntrySlot {
    page: usize,
    index: usize,
}

pub struct RangeMap<T> {
    /// No page is empty, and all entries are in ascending order.
    pages: Rc<Vec<EntryPage<T>>>,
    /// The index of the page that got the last entry. It is only a hint.
    last_inserted: usize,
}

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self { pages: Rc::default(), last_inserted: 0 }
    }
}

impl<T> Clone for RangeMap<T> {
    fn clone(&self) -> Self {
        Self { pages: Rc::clone(&self.pages), last_inserted: self.last_inserted }
    }
}

fn end_of<T>(page: &[Entry<T>]) -> u64 {
    page.last().map_or(0, |(range, _)| range.end)
}

impl<T: Clone> RangeMap<T> {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Where the last entry ends.
    pub fn end(&self) -> u64 {
        self.pages.last().map_or(0, |page| end_of(page))
    }

    /// The slot of the first entry that ends above `address`. If there is none, it is the start of the page after the last.
    fn first_above(&self, address: u64) -> EntrySlot {
        let page = self.pages.partition_point(|entries| end_of(entries) <= address);
        let index = match self.pages.get(page) {
            Some(entries) => entries.partition_point(|(range, _)| range.end <= address),
            None => 0,
        };
        EntrySlot { page, index }
    }

    fn entry_at(&self, slot: EntrySlot) -> Option<&Entry<T>> {
        self.pages.get(slot.page).map(|entries| &entries[slot.index])
    }

    /// Where the entry before `slot` ends, or 0 if there is none.
    fn end_before(&self, slot: EntrySlot) -> u64 {
        if slot.index > 0 {
            end_of(&self.pages[slot.page][..slot.index])
        } else if slot.page > 0 {
            end_of(&self.pages[slot.page - 1])
        } else {
            0
        }
    }

    /// The entry at an address, or else the gap around the address.
    pub fn find(&self, address: u64) -> Result<&Entry<T>, Range<u64>> {
        let slot = self.first_above(address);
        match self.entry_at(slot) {
            Some(entry @ (range, _)) if range.start <= address => Ok(entry),
            Some((next, _)) => Err(self.end_before(slot)..next.start),
            None => Err(self.end_before(slot)..u64::MAX),
        }
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        self.find(address).ok().map(|(_, value)| value)
    }

    /// The entries that have some address of `range`, in ascending order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Entry<T>> {
        let first = self.first_above(range.start);
        let mut pages = self.pages[first.page..].iter();
        let rest_of_first_page = pages.next().map_or(&[][..], |entries| &entries[first.index..]);
        let entries = rest_of_first_page.iter().chain(pages.flat_map(|entries| entries.iter()));
        entries.take_while(move |(own, _)| own.start < range.end && !range.is_empty())
    }

    /// Empties `range`. `on_hidden` is called with each value that loses an address.
    pub fn remove(&mut self, range: Range<u64>, mut on_hidden: impl FnMut(&T)) {
        // Each turn deals with one page.
        while self.overlapping(range.clone()).next().is_some() {
            let first = self.first_above(range.start);
            let pages = Rc::make_mut(&mut self.pages);
            let entries = Rc::make_mut(&mut pages[first.page]);
            let end = entries.partition_point(|(own, _)| own.start < range.end);
            for (_, value) in &entries[first.index..end] {
                on_hidden(value);
            }
            let remainders =
                [part_below(&entries[first.index], range.start), part_from(&entries[end - 1], range.end)];
            entries.splice(first.index..end, remainders.into_iter().flatten());
            if entries.is_empty() {
                pages.remove(first.page);
            } else if entries.len() >= PAGE {
                split_page(pages, EntrySlot { page: first.page, index: PAGE / 2 });
            }
        }
    }

    /// Puts `value` over whatever is in `range`. `on_hidden` is called with each value that loses an address.
    #[inline]
    pub fn insert(&mut self, range: Range<u64>, value: T, on_hidden: impl FnMut(&T)) {
        if range.is_empty() {
            return;
        }
        // Code is mostly logged in ascending order, so the page of the last insertion saves a search.
        let slot = if self.is_free_after(self.last_inserted, &range) {
            self.end_of_page(self.last_inserted)
        } else {
            self.make_room(&range, on_hidden)
        };
        self.last_inserted = slot.page;
        let pages = Rc::make_mut(&mut self.pages);
        if pages.is_empty() {
            pages.push(EntryPage::default());
        }
        let entries = Rc::make_mut(&mut pages[slot.page]);
        entries.insert(slot.index, (range, value));
        if entries.len() >= PAGE {
            // Further entries are likely to follow the new entry.
            split_page(pages, EntrySlot { index: slot.index + 1, ..slot });
        }
    }

    fn end_of_page(&self, page: usize) -> EntrySlot {
        EntrySlot { page, index: self.pages[page].len() }
    }

    /// Whether `range` lies in the gap between a page and the next.
    #[inline]
    fn is_free_after(&self, page: usize, range: &Range<u64>) -> bool {
        let next = self.entry_at(EntrySlot { page: page + 1, index: 0 });
        self.pages.get(page).is_some_and(|entries| end_of(entries) <= range.start)
            && next.is_none_or(|(next, _)| range.end <= next.start)
    }

    /// Empties `range`, and returns the slot for its new entry.
    fn make_room(&mut self, range: &Range<u64>, on_hidden: impl FnMut(&T)) -> EntrySlot {
        let mut slot = self.first_above(range.start);
        if self.entry_at(slot).is_some_and(|(taken, _)| taken.start < range.end) {
            self.remove(range.clone(), on_hidden);
            slot = self.first_above(range.start);
        }
        // An entry between two pages goes at the end of the lower page, where no other entry has to move.
        if slot.index == 0 && slot.page > 0 { self.end_of_page(slot.page - 1) } else { slot }
    }
}

/// Splits a full page near a slot. Each part gets at least a quarter of the entries.
fn split_page<T: Clone>(pages: &mut Vec<EntryPage<T>>, near: EntrySlot) {
    let lower = Rc::make_mut(&mut pages[near.page]);
    let upper = lower.split_off(near.index.clamp(PAGE / 4, PAGE - PAGE / 4));
    lower.shrink_to_fit();
    pages.insert(near.page + 1, Rc::new(upper));
}

fn part_below<T: Clone>((range, value): &Entry<T>, address: u64) -> Option<Entry<T>> {
    if range.start < address { Some((range.start..address, value.clone())) } else { None }
}

fn part_from<T: Clone>((range, value): &Entry<T>, address: u64) -> Option<Entry<T>> {
    if address < range.end { Some((address..range.end, value.clone())) } else { None }
}

pub(crate) fn intersect(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[test]
fn agrees_with_an_array_and_leaves_its_clones_alone() {
    const SIZE: u64 = 6000;
    let mut random = fastrand::Rng::with_seed(1);
    let mut map = RangeMap::default();
    let mut array = vec![None; SIZE as usize];
    let mut versions = Vec::new();
    for value in 0..6000 {
        let start = random.u64(..SIZE);
        let longest = if value % 700 == 0 { 3000 } else { 5 };
        let range = start..SIZE.min(start + random.u64(..longest));
        let covered = &mut array[range.start as usize..range.end as usize];
        let mut expected: Vec<_> = covered.iter().flatten().copied().collect();
        let mut hidden = Vec::new();
        if random.u8(..8) > 0 {
            map.insert(range, value, |&old| hidden.push(old));
            covered.fill(Some(value));
        } else {
            map.remove(range, |&old| hidden.push(old));
            covered.fill(None);
        }
        hidden.dedup();
        expected.dedup();
        assert_eq!(hidden, expected);
        if value % 300 == 0 {
            versions.push((map.clone(), array.clone()));
        }
    }
    assert!(versions.iter().any(|(map, _)| map.pages.len() > 3));
    for (map, array) in versions {
        for (address, value) in (0..).zip(&array) {
            let (range, found) = match map.find(address) {
                Ok((range, found)) => (range.clone(), Some(*found)),
                Err(gap) => (gap, None),
            };
            assert!(found == *value && range.contains(&address));
            assert_eq!([array[range.start as usize], array[range.end.min(SIZE) as usize - 1]], [*value; 2]);
        }
    }
}
