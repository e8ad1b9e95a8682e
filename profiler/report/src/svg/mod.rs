//! A flame graph in one SVG file.
//!
//! The file holds a still picture, for viewers that run no scripts, and the call trees, from which the scripts
//! draw again. Names only ever appear as XML text, never inside a script.

mod building;
mod graph;
mod labels;
mod packing;
mod picture;

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use serde_json::{Value, json};

use self::building::{graph_of_diff, graph_of_profile};
use self::graph::Graph;
use self::labels::Labels;
use self::picture::Picture;
use crate::diff::{Diff, Judge};
use crate::{Report, Shape, View};

// The layout, in pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER_HEIGHT: u32 = 112;
const ROW_HEIGHT: u32 = 18;
/// The advance of the style sheet's font.
const LETTER_WIDTH: f64 = 7.25;
/// Narrower boxes are drawn only after zooming in.
const NARROWEST: f64 = 2.0;

const STYLE: &str = include_str!("flamegraph.css");
const SCRIPT: &str =
    concat!(include_str!("calls.js"), include_str!("drawing.js"), include_str!("controls.js"));

// Each entry of a legend is a class of the style sheet, and what its colour means.
const PROFILE_LEGEND: &[(&str, &str)] = &[
    ("user", "Your code"),
    ("library", "Libraries"),
    ("native", "Native"),
    ("kernel", "Kernel"),
    ("runtime", "Runtime's work"),
    ("unknown", "Unknown"),
    ("group inlined", "Inlined"),
    ("waiting", "Waiting"),
];
const DIFF_LEGEND: &[(&str, &str)] =
    &[("slower3", "Slower"), ("faster3", "Faster"), ("same", "Within the noise")];

struct Page<'a> {
    report: &'a Report<'a>,
    subtitle: String,
    labels: Labels,
    /// The first is shown at the start. The switch "All frames" changes to the second, if there is one.
    graphs: Vec<Graph>,
    has_all_frames_first: bool,
    /// Only a comparison has one.
    noise: Option<&'a Judge>,
}

pub(crate) fn write_profile(view: View, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let subtitle = view.summary();
    let has_all_frames_first = view.shape == Shape::All;
    let other_shape = if has_all_frames_first { Shape::Own } else { Shape::All };
    let mut labels = Labels::new(&[&view]);
    let first = graph_of_profile(&view, &mut labels);
    let second = graph_of_profile(&view.reshaped(other_shape), &mut labels);
    let page =
        Page { report, subtitle, labels, graphs: vec![first, second], has_all_frames_first, noise: None };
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
        noise: Some(&diff.judge),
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
        let picture = Picture::new(drawn, &self.labels, self.noise);
        let height = HEADER_HEIGHT + ROW_HEIGHT * (picture.depth() + 2);

        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
        writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
        writeln!(out, "<title>{}</title>", XmlText(&title))?;
        writeln!(out, "<style>\n{STYLE}</style>")?;
        writeln!(out, r#"<rect class="paper" width="100%" height="100%"/><g id="frames">"#)?;
        picture.write(out)?;
        writeln!(out, "</g>")?;
        write!(
            out,
            include_str!("header.xml"),
            height = HEADER_HEIGHT - 4,
            title = XmlText(&title),
            subtitle = XmlText(&self.subtitle),
            legend = self.legend(),
        )?;
        writeln!(
            out,
            r#"<metadata id="data">{}</metadata>"#,
            XmlText(&self.data_for_scripts()?.to_string())
        )?;
        writeln!(out, "<script><![CDATA[\n\"use strict\";\n{SCRIPT}]]></script>\n</svg>")
    }

    fn data_for_scripts(&self) -> io::Result<Value> {
        let packed = packing::pack(&self.labels, &self.graphs)?;
        let noise = self.noise.map(|noise| {
            json!({
                "scale": noise.expected,
                "threshold": noise.noise.threshold,
                "periods": [noise.noise.periods.before, noise.noise.periods.after],
            })
        });
        Ok(json!({
            "labels": packed.labels,
            "threads": self.labels.threads(),
            "trees": packed.trees,
            "hasAllFramesFirst": self.has_all_frames_first,
            "isInverted": self.starts_inverted(),
            "hasWaits": self.report.selection.has_waits,
            "yardstick": noise,
            "layout": {
                "margin": MARGIN,
                "header": HEADER_HEIGHT,
                "row": ROW_HEIGHT,
                "letter": LETTER_WIDTH,
                "narrowest": NARROWEST,
            },
        }))
    }

    fn legend(&self) -> String {
        const SWATCH: &str = r#"<rect width="14" height="14" rx="2"/>"#;
        let entries = if self.noise.is_some() { DIFF_LEGEND } else { PROFILE_LEGEND };
        let mut legend = String::new();
        let mut x = 0;
        for &(class, meaning) in entries {
            if class == "waiting" && !self.report.selection.has_waits {
                continue;
            }
            let text = format!(r#"<text x="19" y="11">{meaning}</text>"#);
            legend += &format!(r#"<g class="{class}" transform="translate({x})">{SWATCH}{text}</g>"#);
            // The swatch and the gaps take 44 pixels, and each letter about 7.
            x += 44 + 7 * meaning.len();
        }
        legend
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
