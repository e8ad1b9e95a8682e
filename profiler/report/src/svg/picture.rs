//! The still picture. `drawing.js` draws the same boxes.

use std::cmp::Reverse;
use std::io::{self, Write};

use jitperf_stacks::{Node, ROOT, State, Visit};

use super::figures::{BoxAmounts, Figures};
use super::graph::Graph;
use super::labels::Labels;
use super::{BAR_HEIGHT, HEADER_HEIGHT, LETTER_WIDTH, MARGIN, NARROWEST, ROW_HEIGHT, WIDTH, XmlText};
use crate::amount::NodeTotals;

/// Only this many of the widest boxes are drawn.
const MOST_BOXES: usize = 2000;
/// The pixels on each side of a box's text.
const PADDING: f64 = 3.0;

struct PlacedBox {
    node: Node,
    depth: u32,
    /// The weight to its left.
    start: u64,
}

pub(super) struct Picture<'a> {
    graph: &'a Graph,
    labels: &'a Labels,
    figures: &'a Figures<'a>,
    /// The totals that set the widths. In a comparison they are those of the later run.
    totals: NodeTotals<'a>,
    totals_before: NodeTotals<'a>,
    /// The blocked time that gets a bar.
    totals_blocked: NodeTotals<'a>,
    pixels_per_weight: f64,
    boxes: Vec<PlacedBox>,
}

impl<'a> Picture<'a> {
    pub(super) fn new(graph: &'a Graph, labels: &'a Labels, figures: &'a Figures<'a>) -> Self {
        let totals = graph.totals(|series| !series.is_before);
        let pixels_per_weight = (WIDTH - 2.0 * MARGIN) / totals.at(ROOT).weight.max(1) as f64;
        let ranks = labels.ranks();
        let mut boxes = Vec::new();
        // For each depth, where the next box starts.
        let mut starts = vec![0u64];
        for Visit { node, depth } in graph.tree.preorder(|label| ranks[label as usize]) {
            let start = starts[depth as usize];
            let weight = totals.at(node).weight;
            // The next sibling starts where this box ends, and the first callee where it starts.
            starts.truncate(depth as usize);
            starts.extend([start.saturating_add(weight), start]);
            if weight as f64 * pixels_per_weight >= NARROWEST {
                boxes.push(PlacedBox { node, depth, start });
            }
        }
        boxes.sort_by_key(|placed| (Reverse(totals.at(placed.node).weight), placed.depth));
        boxes.truncate(MOST_BOXES);
        let has_bars = has_bars(graph);
        Self {
            graph,
            labels,
            figures,
            totals,
            totals_before: graph.totals(|series| series.is_before),
            totals_blocked: graph
                .totals(|series| has_bars && series.state == State::Blocked && !series.is_before),
            pixels_per_weight,
            boxes,
        }
    }

    pub(super) fn depth(&self) -> u32 {
        self.boxes.iter().map(|placed| placed.depth).max().unwrap_or(0)
    }

    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for placed in &self.boxes {
            self.write_box(placed, out)?;
        }
        Ok(())
    }

    fn write_box(
        &self,
        &PlacedBox { node, depth, start }: &PlacedBox,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let label = self.labels.get(self.graph.label_of(node));
        let amount = self.totals.at(node);
        let x = MARGIN + self.pixels(start);
        let y = HEADER_HEIGHT + depth * ROW_HEIGHT;
        let width = self.pixels(amount.weight);

        let amounts = BoxAmounts { amount, before: self.totals_before.at(node), whole: self.totals.at(ROOT) };
        let class = self.figures.class_of(label, amounts);
        let inlined = if self.graph.is_inlined(node) { " inlined" } else { "" };
        write!(out, r#"<g class="frame {class} shade{}{inlined}">"#, label.shade())?;
        write!(out, "<title>{} ({})</title>", XmlText(&label.name), self.figures.describe(label, amounts))?;
        write!(out, r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" rx="2"/>"#, ROW_HEIGHT - 1)?;

        let blocked = self.pixels(self.totals_blocked.at(node).weight);
        if blocked >= NARROWEST {
            write!(
                out,
                r#"<rect class="bar" x="{x:.1}" y="{y}" width="{blocked:.1}" height="{BAR_HEIGHT}"/>"#
            )?;
        }
        let letters = ((width - 2.0 * PADDING) / LETTER_WIDTH) as usize;
        if let Some(text) = shortened(&label.name, letters) {
            write!(
                out,
                r#"<text x="{:.1}" y="{}">{}</text>"#,
                x + PADDING,
                y + ROW_HEIGHT - 5,
                XmlText(&text)
            )?;
        }
        writeln!(out, "</g>")
    }

    fn pixels(&self, weight: u64) -> f64 {
        weight as f64 * self.pixels_per_weight
    }
}

/// Whether frames get a bar for their blocked time. A bar would say nothing if all the time were blocked.
pub(super) fn has_bars(graph: &Graph) -> bool {
    let states = graph.states();
    states.contains(&State::Blocked) && states.len() > 1
}

/// The name in at most so many letters, or nothing if too little of it would be left.
fn shortened(name: &str, letters: usize) -> Option<String> {
    let fits = name.chars().nth(letters).is_none();
    if fits {
        Some(name.to_owned())
    } else if letters >= 3 {
        Some(name.chars().take(letters - 1).chain(['…']).collect())
    } else {
        None
    }
}
