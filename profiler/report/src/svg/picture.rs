//! The still picture. `drawing.js` draws the same boxes.

use std::cmp::Reverse;
use std::io::{self, Write};

use super::graph::Graph;
use super::labels::Labels;
use super::{HEADER, LETTER, MARGIN, NARROWEST, ROW, Text, WIDTH};
use crate::Amount;
use crate::diff::Yardstick;
use crate::tree::{Node, ROOT};

/// The widest are drawn.
const MOST_BOXES: usize = 2000;

pub(super) struct Picture<'a> {
    graph: &'a Graph,
    totals: Vec<Amount>,
    /// Pixels for each unit of weight.
    scale: f64,
    /// Each node with its depth and the weight to its left.
    boxes: Vec<(Node, u32, u64)>,
}

impl<'a> Picture<'a> {
    pub(super) fn new(graph: &'a Graph, labels: &Labels) -> Self {
        let (totals, ranks) = (graph.totals(|series| !series.is_before), labels.ranks());
        let scale = (WIDTH - 2.0 * MARGIN) / totals[ROOT as usize].weight.max(1) as f64;
        // For each depth, where the next box starts.
        let (mut boxes, mut starts) = (Vec::new(), vec![0u64]);
        for (node, depth) in graph.tree.preorder(|label| ranks[label as usize]) {
            let (start, weight) = (starts[depth as usize], totals[node as usize].weight);
            starts.truncate(depth as usize);
            starts.extend([start.saturating_add(weight), start]);
            boxes.extend((weight as f64 * scale >= NARROWEST).then_some((node, depth, start)));
        }
        boxes.sort_by_key(|&(node, depth, _)| (Reverse(totals[node as usize].weight), depth));
        boxes.truncate(MOST_BOXES);
        Self { graph, totals, scale, boxes }
    }

    pub(super) fn depth(&self) -> u32 {
        self.boxes.iter().map(|it| it.1).max().unwrap_or(0)
    }

    pub(super) fn write(
        &self,
        labels: &Labels,
        yardstick: Option<&Yardstick>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let before = self.graph.totals(|series| series.is_before);
        let waiting = self.graph.totals(|series| series.waits && !series.is_before);
        for &(node, depth, start) in &self.boxes {
            let label = &labels.list[self.graph.tree.path(node).next().unwrap_or(Labels::ALL) as usize];
            let (amount, waiting) =
                (self.totals[node as usize], waiting[node as usize].weight as f64 * self.scale);
            let (x, y, width) =
                (MARGIN + start as f64 * self.scale, HEADER + depth * ROW, amount.weight as f64 * self.scale);
            let class = match yardstick.map_or(0.0, |it| it.growth([before[node as usize], amount])) {
                0.0 => label.class.into(),
                growth => format!(
                    "{}{}",
                    if growth > 0.0 { "slower" } else { "faster" },
                    (growth.abs() * 6.0).ceil().min(3.0)
                ),
            };
            let inlined = if self.graph.is_inlined(node) { " inlined" } else { "" };
            let share = amount.percent_of(self.totals[ROOT as usize]);
            write!(out, r#"<g class="frame {class} shade{}{inlined}">"#, label.shade())?;
            write!(out, "<title>{} ({} samples, {share:.2}%)</title>", Text(&label.name), amount.samples)?;
            write!(out, r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" rx="2"/>"#, ROW - 1)?;
            if waiting >= NARROWEST {
                write!(
                    out,
                    r#"<rect class="wait" x="{x:.1}" y="{}" width="{waiting:.1}" height="3"/>"#,
                    y + ROW - 4
                )?;
            }
            if let Some(text) = shortened(&label.name, ((width - 6.0) / LETTER) as usize) {
                write!(out, r#"<text x="{:.1}" y="{}">{}</text>"#, x + 3.0, y + ROW - 5, Text(&text))?;
            }
            writeln!(out, "</g>")?;
        }
        Ok(())
    }
}

fn shortened(name: &str, room: usize) -> Option<String> {
    match name.chars().nth(room) {
        None => Some(name.to_owned()),
        Some(_) => (room >= 3).then(|| name.chars().take(room - 1).chain(['…']).collect()),
    }
}
