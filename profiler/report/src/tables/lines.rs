//! The hottest source lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jitperf_code::text::printable;
use jitperf_stacks::FrameKind;

use super::{Row, Table};
use crate::names::{Kind, short_path};
use crate::{Amount, Shape, View};

/// A sample counts for the line of its leaf. Where that has none, as in a stripped library or the kernel,
/// it counts for the line that made the call from the innermost JIT frame.
pub(super) fn table(view: &View) -> Table {
    let is_jit = |place| view.names.own(place).kind == Kind::Code(FrameKind::Jit);
    let places = view.tree.descend((None, None), |(_, jit), place| {
        let jit = if is_jit(place) { Some(place) } else { jit };
        (if view.place(place).source.is_some() { Some(place) } else { jit }, jit)
    });
    let mut counts = BTreeMap::<_, Amount>::new();
    for ((place, _), amount) in places.into_iter().zip(view.amounts()).filter(|it| !it.1.is_zero()) {
        if let Some(place) = place
            && let Some(source) = &view.place(place).source
        {
            *counts.entry((source, view.function(view.function_of(place)))).or_default() += amount;
        }
    }
    let (mut rows, all) = (Vec::from_iter(counts), view.total());
    rows.sort_by_key(|&(_, amount)| Reverse(amount));
    let rows = rows.into_iter().take(view.report.options.rows).map(|(((file, line), function), amount)| {
        let file = printable(if view.shape == Shape::Own { short_path(file) } else { file });
        let text =
            format!("{} {:8}  {file}:{line}  ({})", amount.share_of(all), amount.samples, function.name);
        Row { text, function: function.full_name() }
    });
    Table { caption: String::new(), heading: " Share  Samples  Line", rows: rows.collect() }
}
