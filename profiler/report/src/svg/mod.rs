//! A flame graph in one SVG file.
//!
//! The file holds a still picture, for viewers that run no scripts, and the call trees, from which the scripts
//! draw again. Names only ever appear as XML text, never inside a script.

mod graph;
mod labels;
mod packing;
mod picture;

use std::fmt;
use std::io::{self, Write};

use serde_json::json;

use self::graph::Graph;
use self::labels::Labels;
use self::picture::Picture;
use crate::diff::{Diff, Yardstick};
use crate::{Report, Shape, View};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER: u32 = 112;
const ROW: u32 = 18;
/// The advance of the style sheet's font.
const LETTER: f64 = 7.25;
/// Narrower boxes are drawn only after zooming in.
const NARROWEST: f64 = 2.0;

const COLOURS: &[(&str, &str)] = &[
    ("user", "Your code"),
    ("library", "Libraries"),
    ("native", "Native"),
    ("kernel", "Kernel"),
    ("runtime", "Runtime's work"),
    ("unknown", "Unknown"),
    ("group inlined", "Inlined"),
    ("waiting", "Waiting"),
];
const DIFF_COLOURS: &[(&str, &str)] =
    &[("slower3", "Slower"), ("faster3", "Faster"), ("same", "Within the noise")];

struct Page<'a> {
    report: &'a Report<'a>,
    subtitle: String,
    labels: Labels,
    /// The first is shown at the start. A second has the other choice of frames.
    graphs: Vec<Graph>,
    has_all_frames_first: bool,
    yardstick: Option<&'a Yardstick>,
}

pub(crate) fn write_profile(view: View, out: &mut dyn Write) -> io::Result<()> {
    let (report, subtitle, is_all) = (view.report, view.summary(), view.shape == Shape::All);
    let mut labels = Labels::new(&[&view]);
    let first = Graph::of_profile(&view, &mut labels);
    let second = Graph::of_profile(&view.reshaped(if is_all { Shape::Own } else { Shape::All }), &mut labels);
    Page {
        report,
        subtitle,
        labels,
        graphs: vec![first, second],
        has_all_frames_first: is_all,
        yardstick: None,
    }
    .write(out)
}

pub(crate) fn write_diff(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::new(&diff.views.each_ref());
    let (graphs, yardstick) = (vec![Graph::of_diff(diff, &mut labels)], Some(&diff.yardstick));
    Page {
        report: diff.views[1].report,
        subtitle: diff.summary(),
        labels,
        graphs,
        has_all_frames_first: false,
        yardstick,
    }
    .write(out)
}

impl Page<'_> {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (title, is_inverted) = (self.report.title(), self.report.options.callers.is_some());
        let inverted = is_inverted.then(|| self.graphs[0].inverted());
        let picture = Picture::new(inverted.as_ref().unwrap_or(&self.graphs[0]), &self.labels);
        let height = HEADER + ROW * (picture.depth() + 2);

        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
        writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
        writeln!(
            out,
            "<title>{}</title>\n<style>\n{}</style>",
            Text(&title),
            include_str!("flamegraph.css")
        )?;
        writeln!(out, r#"<rect class="paper" width="100%" height="100%"/><g id="frames">"#)?;
        picture.write(&self.labels, self.yardstick, out)?;
        writeln!(out, "</g>")?;
        let (title, subtitle, legend) = (Text(&title), Text(&self.subtitle), self.legend());
        write!(
            out,
            include_str!("header.xml"),
            height = HEADER - 4,
            title = title,
            subtitle = subtitle,
            legend = legend
        )?;

        let (labels, trees) = packing::pack(&self.labels, &self.graphs)?;
        let data = json!({
            "labels": labels, "threads": self.labels.threads(), "trees": trees,
            "hasAllFramesFirst": self.has_all_frames_first, "isInverted": is_inverted,
            "hasWaits": self.report.selection.has_waits,
            "yardstick": self.yardstick.map(|it| json!({"scale": it.scale, "threshold": it.threshold, "periods": it.periods})),
            "layout": {"margin": MARGIN, "header": HEADER, "row": ROW, "letter": LETTER, "narrowest": NARROWEST},
        });
        writeln!(out, r#"<metadata id="data">{}</metadata>"#, Text(&data.to_string()))?;
        let script =
            concat!(include_str!("calls.js"), include_str!("drawing.js"), include_str!("controls.js"));
        writeln!(out, "<script><![CDATA[\n\"use strict\";\n{script}]]></script>\n</svg>")
    }

    fn legend(&self) -> String {
        let colours = if self.yardstick.is_some() { DIFF_COLOURS } else { COLOURS };
        let (mut legend, mut x) = (String::new(), 0);
        for (class, name) in colours.iter().filter(|it| it.0 != "waiting" || self.report.selection.has_waits)
        {
            let swatch = r#"<rect width="14" height="14" rx="2"/>"#;
            legend += &format!(
                r#"<g class="{class}" transform="translate({x})">{swatch}<text x="19" y="11">{name}</text></g>"#
            );
            x += 44 + 7 * name.len();
        }
        legend
    }
}

/// Displays a string without control characters as XML text.
struct Text<'a>(&'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            // XML has no way to write these two.
            '\u{fffe}' | '\u{ffff}' => f.write_str("\u{fffd}"),
            _ => fmt::Write::write_char(f, letter),
        })
    }
}
