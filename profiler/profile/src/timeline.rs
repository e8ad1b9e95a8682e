//! What was at an address at a time. Samples come in no strict order, so any moment can be asked for.

use std::ops::Range;

/// Something that takes a range of addresses from a moment on, until something else does.
pub(crate) trait Occupant {
    fn range(&self) -> Range<u64>;
    fn time(&self) -> u64;
}

/// A segment tree over the cells between the occupants' ends. Each node lists, in order of time, the
/// occupants that cover it, so a look-up stays quick however often an address is reused.
pub(crate) struct Timeline<T> {
    occupants: Vec<T>,
    edges: Vec<u64>,
    /// Where each node's part of `lists` starts.
    nodes: Vec<u32>,
    lists: Vec<u32>,
}

pub(crate) struct Found<'a, T> {
    /// The last to take the address, up to the time asked for.
    pub(crate) current: Option<&'a T>,
    /// The first to take it after that.
    pub(crate) next: Option<&'a T>,
    /// The addresses around this one that have the same history.
    pub(crate) cell: Range<u64>,
}

impl<T: Occupant> Timeline<T> {
    /// Of occupants with equal times, the later in the list wins.
    pub(crate) fn new(mut occupants: Vec<T>) -> Self {
        if !occupants.is_sorted_by_key(T::time) {
            occupants.sort_by_key(T::time);
        }
        let mut edges: Vec<u64> =
            occupants.iter().flat_map(|one| [one.range().start, one.range().end]).collect();
        edges.sort();
        edges.dedup();

        // Code is mostly logged in ascending order, so the next edge is usually close to the last.
        let mut last = 0;
        let mut leaf = |address| {
            let near = edges[last..].iter().take(3).position(|&edge| edge == address);
            last = near.map_or_else(|| edges.partition_point(|&edge| edge < address), |step| last + step);
            (edges.len() + last) as u32
        };
        let leaves: Vec<_> =
            occupants.iter().map(|one| leaf(one.range().start)..leaf(one.range().end)).collect();

        let mut nodes = vec![0u32; 2 * edges.len() + 1];
        leaves.iter().for_each(|leaves| for_covering_nodes(leaves.clone(), |node| nodes[node] += 1));
        let mut total = 0;
        for node in &mut nodes {
            total += *node;
            *node = total;
        }
        let mut lists = vec![0; total as usize];
        for (index, leaves) in leaves.into_iter().enumerate().rev() {
            for_covering_nodes(leaves, |node| {
                nodes[node] -= 1;
                lists[nodes[node] as usize] = index as u32;
            });
        }
        Self { occupants, edges, nodes, lists }
    }

    /// All occupants, in order of time.
    pub(crate) fn occupants(&self) -> &[T] {
        &self.occupants
    }

    pub(crate) fn find(&self, address: u64, time: u64) -> Found<'_, T> {
        let above = self.edges.partition_point(|&edge| edge <= address);
        let end = self.edges.get(above).copied().unwrap_or(u64::MAX);
        let Some(below) = above.checked_sub(1) else {
            return Found { current: None, next: None, cell: 0..end };
        };
        let (mut current, mut next) = (None, None);
        let mut node = self.edges.len() + below;
        while node > 0 {
            let list = &self.lists[self.nodes[node] as usize..self.nodes[node + 1] as usize];
            let (past, future) =
                list.split_at(list.partition_point(|&at| self.occupants[at as usize].time() <= time));
            current = current.max(past.last());
            next = next.into_iter().chain(future.first()).min();
            node /= 2;
        }
        let [current, next] =
            [current, next].map(|index| index.map(|&index| &self.occupants[index as usize]));
        Found { current, next, cell: self.edges[below]..end }
    }
}

fn for_covering_nodes(leaves: Range<u32>, mut visit: impl FnMut(usize)) {
    let (mut low, mut high) = (leaves.start as usize, leaves.end as usize);
    while low < high {
        if low % 2 == 1 {
            visit(low);
        }
        if high % 2 == 1 {
            visit(high - 1);
        }
        (low, high) = (low.div_ceil(2), high / 2);
    }
}

impl<T: Occupant> Found<'_, T> {
    /// The times for which the same look-up gives the same result.
    pub(crate) fn period(&self) -> Range<u64> {
        self.current.map_or(0, T::time)..self.next.map_or(u64::MAX, T::time)
    }
}

pub(crate) fn intersect(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Occupant for (Range<u64>, u64, usize) {
        fn range(&self) -> Range<u64> {
            self.0.clone()
        }

        fn time(&self) -> u64 {
            self.1
        }
    }

    #[test]
    fn agrees_with_a_linear_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..60 {
            let mut occupant = |id| {
                let start = random.u64(0..80);
                (start..start + random.u64(0..30), random.u64(0..20), id)
            };
            let all: Vec<_> = (0..count).map(&mut occupant).collect();
            let timeline = Timeline::new(all.clone());
            for (address, time) in (0..115).flat_map(|address| [0, 7, 19].map(|time| (address, time))) {
                let here = all.iter().filter(|one| one.0.contains(&address));
                let found = timeline.find(address, time);
                assert_eq!(found.current, here.clone().filter(|one| one.1 <= time).max_by_key(|one| one.1));
                assert_eq!(found.next, here.filter(|one| one.1 > time).min_by_key(|one| one.1));
                assert!(found.cell.contains(&address));
            }
        }
    }
}
