//! What changed between two profiles.

mod noise;
mod pairing;

use std::io::{self, Write};
use std::path::Path;

use jitperf_code::text::printable;

use self::noise::Measure;
pub(crate) use self::noise::Yardstick;
use self::pairing::Pairs;
use crate::{Error, Format, Report, View, output};

/// Two reports, with their functions paired up.
pub struct Diff<'a> {
    pub(crate) views: [View<'a>; 2],
    pub(crate) pairs: Pairs,
    pub(crate) yardstick: Yardstick,
    /// For each pair, before and after.
    own: Vec<[Measure; 2]>,
}

impl<'a> Diff<'a> {
    /// Both must have samples, and of the same kind.
    pub fn new(reports: [&'a Report<'a>; 2]) -> Result<Self, String> {
        let [before, after] = reports.map(|report| &report.selection.event);
        if before.name.split(':').next() != after.name.split(':').next()
            && !(before.counts_time() && after.counts_time())
        {
            return Err(printable(&format!(
                "one recording counts {}, and the other {}",
                before.name, after.name
            ))
            .into());
        }
        let views = reports.map(|report| View::new(report, Format::Svg));
        if let Some((_, side)) = views.iter().zip(["BEFORE", "AFTER"]).find(|it| it.0.total().is_zero()) {
            return Err(format!("{side} has no samples to compare"));
        }
        let pairs = Pairs::new(&views);
        let mut own = vec![[Measure::default(); 2]; pairs.functions.len()];
        for (side, view) in views.iter().enumerate() {
            for (sample, node) in view.samples() {
                view.function_at(node)
                    .into_iter()
                    .for_each(|it| own[pairs.of(side, it) as usize][side].add(sample));
            }
        }
        Ok(Self { yardstick: Yardstick::new(&own), views, pairs, own })
    }

    /// Writes the comparison. It is an error unless the format [can compare](Format::can_compare).
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let write = format.spec().write_diff.ok_or(io::ErrorKind::Unsupported)?;
        write(self, &mut out)?;
        out.flush()
    }

    /// As [`Report::save`].
    pub fn save(&self, format: Format, path: &Path) -> Result<(), Error> {
        output::save_as(format, path, |out| self.write(format, out))
    }

    fn show(&self, weight: f64) -> String {
        match self.views[0].report.selection.event.counts_time() {
            true => format!("{:.3} s", weight / 1e9),
            false => format!("{:.1} M", weight / 1e6),
        }
    }

    fn whole(&self, side: usize) -> f64 {
        self.own.iter().map(|pair| pair[side].weight).sum()
    }

    pub(crate) fn summary(&self) -> String {
        let ([before, after], scale) = ([0, 1].map(|side| self.whole(side)), self.yardstick.scale);
        let change = 100.0 * (after / before - 1.0);
        format!(
            "{} before, {} after ({change:+.1}%); the typical function took {scale:.2} times as long",
            self.show(before),
            self.show(after)
        )
    }

    /// For each pair, its time with its callees'.
    fn totals(&self) -> Vec<[Measure; 2]> {
        let mut totals = vec![[Measure::default(); 2]; self.own.len()];
        for (side, view) in self.views.iter().enumerate() {
            let mut own = vec![Measure::default(); view.tree.size()];
            view.samples().for_each(|(sample, node)| own[node as usize].add(sample));
            let mut last_counted = vec![None; totals.len()];
            for (node, measure) in (0..).zip(own).filter(|(_, measure)| measure.weight > 0.0) {
                for pair in
                    view.tree.path(node).map(|place| self.pairs.of(side, view.function_of(place)) as usize)
                {
                    if last_counted[pair].replace(node) != Some(node) {
                        totals[pair][side].merge(measure);
                    }
                }
            }
        }
        totals
    }

    pub(crate) fn table(&self, out: &mut dyn Write) -> io::Result<()> {
        let (report, whole) = (self.views[1].report, self.whole(0));
        let measures = if report.options.sort_by_total { self.totals() } else { self.own.clone() };
        let mut rows: Vec<_> = measures
            .into_iter()
            .zip(&self.pairs.functions)
            .filter(|(it, _)| it[0].weight + it[1].weight > 0.0)
            .collect();
        rows.sort_by(|a, b| self.yardstick.change(b.0).abs().total_cmp(&self.yardstick.change(a.0).abs()));
        writeln!(out, "{}: {}", report.title(), self.summary())?;
        writeln!(out, "A change is what goes beyond that, as a share of all the time before.")?;
        writeln!(out, "\n Change     Before      After  Verdict  Function")?;
        for (pair, function) in rows.into_iter().take(report.options.rows) {
            let change = 100.0 * self.yardstick.change(pair) / whole;
            let verdict = match self.yardstick.is_significant(pair) {
                true if change > 0.0 => "slower",
                true => "faster",
                false => "noise",
            };
            let [before, after] = pair.map(|measure| self.show(measure.weight));
            writeln!(out, "{change:+6.1}% {before:>10} {after:>10}  {verdict:7}  {}", function.caption())?;
        }
        Ok(())
    }
}
