//! What is at each address, where a later value hides what it covers.
//!
//! A fork clones it, so clones share their pages until one is changed. The libraries of range maps copy all.

use std::ops::Range;
use std::rc::Rc;

/// The most entries in a page.
const PAGE: usize = 128;

type Entry<T> = (Range<u64>, T);

/// No page is empty, and all entries are in ascending order.
pub struct RangeMap<T>(Rc<Vec<Rc<Vec<Entry<T>>>>>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<T> Clone for RangeMap<T> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

fn end_of<T>(page: &[Entry<T>]) -> u64 {
    page.last().map_or(0, |(range, _)| range.end)
}

impl<T: Clone> RangeMap<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the last entry ends.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |page| end_of(page))
    }

    /// The page and the index of the first entry that ends above `address`.
    fn position(&self, address: u64) -> (usize, usize) {
        let page = self.0.partition_point(|page| end_of(page) <= address);
        (page, self.0.get(page).map_or(0, |page| page.partition_point(|(range, _)| range.end <= address)))
    }

    /// The entry at an address, or else the gap around it.
    pub fn find(&self, address: u64) -> Result<&Entry<T>, Range<u64>> {
        let (page, index) = self.position(address);
        let above = self.0.get(page).map(|page| &page[index]);
        above.filter(|(range, _)| range.start <= address).ok_or_else(|| {
            let start = match (page.checked_sub(1), index.checked_sub(1)) {
                (_, Some(below)) => self.0[page][below].0.end,
                (earlier, None) => earlier.map_or(0, |earlier| end_of(&self.0[earlier])),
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
        let entries = self.0[page..]
            .iter()
            .enumerate()
            .flat_map(move |(nth, page)| &page[if nth == 0 { index } else { 0 }..]);
        entries.take_while(move |(own, _)| own.start < range.end && !range.is_empty())
    }

    /// Empties `range`. `hidden` hears of each value that loses an address.
    pub fn remove(&mut self, range: Range<u64>, mut hidden: impl FnMut(&T)) {
        while self.overlapping(range.clone()).next().is_some() {
            let (at, first) = self.position(range.start);
            let pages = Rc::make_mut(&mut self.0);
            let page = Rc::make_mut(&mut pages[at]);
            let end = page.partition_point(|(own, _)| own.start < range.end);
            page[first..end].iter().for_each(|(_, value)| hidden(value));
            let (lowest, highest) = (&page[first], &page[end - 1]);
            let rests = [
                (lowest.0.start < range.start).then(|| (lowest.0.start..range.start, lowest.1.clone())),
                (highest.0.end > range.end).then(|| (range.end..highest.0.end, highest.1.clone())),
            ];
            page.splice(first..end, rests.into_iter().flatten());
            Self::balance(pages, at);
        }
    }

    /// Puts `value` over whatever is in `range`. `hidden` hears of each value that loses an address.
    pub fn insert(&mut self, range: Range<u64>, value: T, hidden: impl FnMut(&T)) {
        if range.is_empty() {
            return;
        }
        // Code is mostly logged in ascending order.
        let (mut at, mut index) =
            if range.start >= self.end() { (self.0.len(), 0) } else { self.position(range.start) };
        if self.0.get(at).is_some_and(|page| page[index].0.start < range.end) {
            self.remove(range.clone(), hidden);
            (at, index) = self.position(range.start);
        }
        let pages = Rc::make_mut(&mut self.0);
        if let Some(page) = pages.get_mut(at) {
            Rc::make_mut(page).insert(index, (range, value));
            Self::balance(pages, at);
        } else if let Some(last) = pages.last_mut().filter(|last| last.len() < PAGE) {
            Rc::make_mut(last).push((range, value));
        } else {
            pages.push(Rc::new(vec![(range, value)]));
        }
    }

    fn balance(pages: &mut Vec<Rc<Vec<Entry<T>>>>, at: usize) {
        if pages[at].is_empty() {
            pages.remove(at);
        } else if pages[at].len() > PAGE {
            let lower = Rc::make_mut(&mut pages[at]);
            let upper = lower.split_off(PAGE / 2);
            lower.shrink_to(PAGE);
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
    assert!(versions.iter().any(|(map, _)| map.0.len() > 3));
    for (map, array) in versions {
        for (address, value) in (0..).zip(&array) {
            let (range, found) =
                map.find(address).map_or_else(|gap| (gap, None), |it| (it.0.clone(), Some(it.1)));
            assert!(found == *value && range.contains(&address));
            assert_eq!([array[range.start as usize], array[range.end.min(SIZE) as usize - 1]], [*value; 2]);
        }
    }
}
