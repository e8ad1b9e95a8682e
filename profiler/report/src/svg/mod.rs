//! A flame graph in one SVG file.
//!
//! The file holds a still picture, for viewers that run no scripts, and the call trees, from which the scripts
//! draw again. Names only ever appear as XML text, never inside a script.
//!
//! The scripts share one scope. Whatever the reader does changes the `view` in `view.js`, from which both the picture and
//! the address follow.

mod building;
mod figures;
mod graph;
mod header;
mod labels;
mod packing;
mod picture;

use std::fmt::{self, Write as _};
use std::hash::BuildHasher;
use std::io::{self, Write};

use jitperf_stacks::State;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use self::building::{graph_of_diff, graph_of_profile};
use self::figures::Figures;
use self::graph::Graph;
use self::header::Header;
use self::labels::Labels;
use self::picture::Picture;
use crate::diff::Diff;
use crate::{Report, Shape, View};

// The layout, in pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
/// This holds for the still picture. The scripts measure their own header, whose lines wrap.
const HEADER_HEIGHT: u32 = 76;
const ROW_HEIGHT: u32 = 18;
/// The bar for blocked time lies along a box's top edge, where it hides no underscore.
const BAR_HEIGHT: u32 = 3;
/// The advance of the style sheet's font.
const LETTER_WIDTH: f64 = 7.25;
/// Narrower boxes are drawn only after zooming in.
const NARROWEST: f64 = 2.0;

const STYLE: &str = include_str!("flamegraph.css");
const SCRIPT: &str = concat!(
    include_str!("scripts/data.js"),
    include_str!("scripts/trees.js"),
    include_str!("scripts/boxes.js"),
    include_str!("scripts/comparison.js"),
    include_str!("scripts/figures.js"),
    include_str!("scripts/address.js"),
    include_str!("scripts/zoom.js"),
    include_str!("scripts/search.js"),
    include_str!("scripts/view.js"),
    include_str!("scripts/drawing.js"),
    include_str!("scripts/keys.js"),
    include_str!("scripts/controls.js"),
);

struct Page<'a> {
    report: &'a Report<'a>,
    subtitle: String,
    labels: Labels,
    /// The first is shown at the start. The switch "All frames" changes to the second, if there is one.
    graphs: Vec<Graph>,
    has_all_frames_first: bool,
    figures: Figures<'a>,
}

pub(crate) fn write_profile(view: View, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let subtitle = view.summary();
    let figures = Figures::of_profile(&view);
    let has_all_frames_first = view.shape == Shape::All;
    let other_shape = if has_all_frames_first { Shape::Own } else { Shape::All };
    let mut labels = Labels::new(&[&view]);
    let first = graph_of_profile(&view, &mut labels);
    let second = graph_of_profile(&view.reshaped(other_shape), &mut labels);
    let page = Page { report, subtitle, labels, graphs: vec![first, second], has_all_frames_first, figures };
    page.write(out)
}

pub(crate) fn write_diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::new(&[&diff.views.before, &diff.views.after]);
    let graph = graph_of_diff(diff, &mut labels);
    let page = Page {
        report: diff.views.after.report,
        subtitle: diff.summary(),
        labels,
        graphs: vec![graph],
        has_all_frames_first: false,
        figures: Figures::Comparison(diff),
    };
    page.write(out)
}

impl Page<'_> {
    fn starts_inverted(&self) -> bool {
        self.report.options.callers.is_some()
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let title = self.report.title();
        let first = &self.graphs[0];
        let drawn = if self.starts_inverted() { &first.inverted() } else { first };
        let picture = Picture::new(drawn, &self.labels, &self.figures);
        let height = HEADER_HEIGHT + ROW_HEIGHT * (picture.depth() + 2);

        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
        writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
        writeln!(out, "<title>{}</title>", XmlText(&title))?;
        writeln!(out, "<style>\n{STYLE}</style>")?;
        writeln!(out, r#"<rect class="paper" width="100%" height="100%"/><g id="frames">"#)?;
        picture.write(out)?;
        writeln!(out, "</g>")?;
        let header = Header {
            title: &title,
            subtitle: &self.subtitle,
            figures: &self.figures,
            has_bars: picture::has_bars(first),
        };
        header.write(out)?;
        writeln!(
            out,
            r#"<metadata id="data">{}</metadata>"#,
            XmlText(&self.data_for_scripts()?.to_string())
        )?;
        writeln!(out, "<script><![CDATA[\n\"use strict\";\n{SCRIPT}]]></script>\n</svg>")
    }

    fn data_for_scripts(&self) -> io::Result<Value> {
        let packed = packing::pack(&self.labels, &self.graphs)?;
        let graph = &self.graphs[0];
        let mut data = json!({
            "labels": packed.labels,
            "threads": self.labels.threads(),
            "trees": packed.trees,
            "hasAllFramesFirst": self.has_all_frames_first,
            "isInverted": self.starts_inverted(),
            "hasServices": graph.has_services(),
            "stateNames": State::ALL.map(State::name),
            "states": Vec::from_iter(graph.states().into_iter().map(State::name)),
            "figures": self.figures.for_scripts(),
            "layout": {
                "margin": MARGIN,
                "row": ROW_HEIGHT,
                "bar": BAR_HEIGHT,
                "letter": LETTER_WIDTH,
                "narrowest": NARROWEST,
            },
        });
        // An address names labels and threads by their numbers, which mean something else in another graph.
        data["id"] = format!("{:08x}", FxBuildHasher.hash_one(data.to_string()) as u32).into();
        Ok(data)
    }
}

/// Displays a string as XML text. The string must have no control characters.
struct XmlText<'a>(&'a str);

impl fmt::Display for XmlText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for letter in self.0.chars() {
            match letter {
                '&' => f.write_str("&amp;")?,
                '<' => f.write_str("&lt;")?,
                '>' => f.write_str("&gt;")?,
                // XML has no way to write these two.
                '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER)?,
                _ => f.write_char(letter)?,
            }
        }
        Ok(())
    }
}
