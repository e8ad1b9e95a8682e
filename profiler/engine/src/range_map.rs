//! What is at each address, where a later value hides what it covers.
//!
//! A fork clones it, so clones share their pages until one is changed. The libraries of range maps copy all.

use std::ops::Range;
use std::rc::Rc;

/// A page is split when it has this many entries.
const PAGE: usize = 128;

type Entry<T> = (Range<u64>, T);

pub struct RangeMap<T> {
    /// No page is empty, and all entries are in ascending order.
    pages: Rc<Vec<Rc<Vec<Entry<T>>>>>,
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

    /// The page and the index of the first entry that ends above `address`.
    fn position(&self, address: u64) -> (usize, usize) {
        let page = self.pages.partition_point(|page| end_of(page) <= address);
        (page, self.pages.get(page).map_or(0, |page| page.partition_point(|(range, _)| range.end <= address)))
    }

    /// The entry at an address, or else the gap around it.
    pub fn find(&self, address: u64) -> Result<&Entry<T>, Range<u64>> {
        let (page, index) = self.position(address);
        let above = self.pages.get(page).map(|page| &page[index]);
        above.filter(|(range, _)| range.start <= address).ok_or_else(|| {
            let start = match (page.checked_sub(1), index.checked_sub(1)) {
                (_, Some(below)) => self.pages[page][below].0.end,
                (earlier, None) => earlier.map_or(0, |earlier| end_of(&self.pages[earlier])),
            };
            start..above.map_or(u64::MAX, |(range, _)| range.start)
        })
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        self.find(address).ok().map(|(_, value)| value)
    }

    /// The entries that have some address of `range`.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Entry<T>> {
        let (page, index) = self.position(range.start);
        let entries = self.pages[page..]
            .iter()
            .enumerate()
            .flat_map(move |(nth, page)| &page[if nth == 0 { index } else { 0 }..]);
        entries.take_while(move |(own, _)| own.start < range.end && !range.is_empty())
    }

    /// Empties `range`. `hidden` hears of each value that loses an address.
    pub fn remove(&mut self, range: Range<u64>, mut hidden: impl FnMut(&T)) {
        while self.overlapping(range.clone()).next().is_some() {
            let (at, first) = self.position(range.start);
            let pages = Rc::make_mut(&mut self.pages);
            let page = Rc::make_mut(&mut pages[at]);
            let end = page.partition_point(|(own, _)| own.start < range.end);
            page[first..end].iter().for_each(|(_, value)| hidden(value));
            let (lowest, highest) = (&page[first], &page[end - 1]);
            let rests = [
                (lowest.0.start < range.start).then(|| (lowest.0.start..range.start, lowest.1.clone())),
                (highest.0.end > range.end).then(|| (range.end..highest.0.end, highest.1.clone())),
            ];
            page.splice(first..end, rests.into_iter().flatten());
            Self::balance(pages, at, PAGE / 2);
        }
    }

    /// Puts `value` over whatever is in `range`. `hidden` hears of each value that loses an address.
    pub fn insert(&mut self, range: Range<u64>, value: T, hidden: impl FnMut(&T)) {
        if range.is_empty() {
            return;
        }
        // Code is mostly logged in ascending order, so the page of the last insertion saves a search.
        let (at, index) = if self.is_free_after(self.last_inserted, &range) {
            (self.last_inserted, self.pages[self.last_inserted].len())
        } else {
            self.make_room(&range, hidden)
        };
        self.last_inserted = at;
        let pages = Rc::make_mut(&mut self.pages);
        if pages.is_empty() {
            pages.push(Rc::default());
        }
        let page = Rc::make_mut(&mut pages[at]);
        page.insert(index, (range, value));
        if page.len() >= PAGE {
            Self::balance(pages, at, index + 1);
        }
    }

    /// Whether `range` lies in the gap between a page and the next.
    fn is_free_after(&self, page: usize, range: &Range<u64>) -> bool {
        self.pages.get(page).is_some_and(|page| end_of(page) <= range.start)
            && self.pages.get(page + 1).is_none_or(|next| range.end <= next[0].0.start)
    }

    /// Empties `range`, and returns the page and the index for its new entry.
    fn make_room(&mut self, range: &Range<u64>, hidden: impl FnMut(&T)) -> (usize, usize) {
        let (mut at, mut index) = self.position(range.start);
        if self.pages.get(at).is_some_and(|page| page[index].0.start < range.end) {
            self.remove(range.clone(), hidden);
            (at, index) = self.position(range.start);
        }
        // An entry between two pages goes at the end of the lower page, where no other entry has to move.
        if index == 0 && at > 0 { (at - 1, self.pages[at - 1].len()) } else { (at, index) }
    }

    /// Drops the page if it is empty. If it is full, splits it near `split`, which is where further entries are expected.
    fn balance(pages: &mut Vec<Rc<Vec<Entry<T>>>>, at: usize, split: usize) {
        if pages[at].is_empty() {
            pages.remove(at);
        } else if pages[at].len() >= PAGE {
            let lower = Rc::make_mut(&mut pages[at]);
            let upper = lower.split_off(split.clamp(PAGE / 4, PAGE - PAGE / 4));
            lower.shrink_to_fit();
            pages.insert(at + 1, Rc::new(upper));
        }
    }
}

pub(crate) fn intersect(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[test]
fn agrees_with_an_array_and_leaves_its_clones_alone() {
    const SIZE: u64 = 6000;
    let mut random = fastrand::Rng::with_seed(1);
    let (mut map, mut array) = (RangeMap::default(), vec![None; SIZE as usize]);
    let mut versions = Vec::new();
    for value in 0..6000 {
        let start = random.u64(..SIZE);
        let range = start..SIZE.min(start + random.u64(..if value % 700 == 0 { 3000 } else { 5 }));
        let covered = &mut array[range.start as usize..range.end as usize];
        let (mut hidden, keeps) = (Vec::new(), random.u8(..8) > 0);
        match keeps {
            true => map.insert(range, value, |&old| hidden.push(old)),
            false => map.remove(range, |&old| hidden.push(old)),
        }
        let mut expected: Vec<_> = covered.iter().flatten().copied().collect();
        [&mut hidden, &mut expected].into_iter().for_each(Vec::dedup);
        assert_eq!(hidden, expected);
        covered.fill(keeps.then_some(value));
        versions.extend((value % 300 == 0).then(|| (map.clone(), array.clone())));
    }
    assert!(versions.iter().any(|(map, _)| map.pages.len() > 3));
    for (map, array) in versions {
        for (address, value) in (0..).zip(&array) {
            let (range, found) =
                map.find(address).map_or_else(|gap| (gap, None), |it| (it.0.clone(), Some(it.1)));
            assert!(found == *value && range.contains(&address));
            assert_eq!([array[range.start as usize], array[range.end.min(SIZE) as usize - 1]], [*value; 2]);
        }
    }
}
