//! The heading, the legend and the controls.
//!
//! The heading and the legend are written twice. The still picture has them as SVG, which every viewer draws. The scripts
//! show them as HTML, whose lines wrap in a narrow window.

use std::io::{self, Write};

use super::XmlText;
use super::figures::Figures;

/// A class of the style sheet, and what its colour means.
type LegendEntry = (&'static str, &'static str);

const PROFILE_LEGEND: &[LegendEntry] = &[
    ("user", "Your code"),
    ("library", "Libraries"),
    ("native", "Native"),
    ("kernel", "Kernel"),
    ("runtime", "Runtime's work"),
    ("unknown", "Unknown"),
    ("group inlined", "Inlined"),
];
const COMPARISON_LEGEND: &[LegendEntry] =
    &[("slower3", "Slower"), ("faster3", "Faster"), ("same", "Within the noise, or changed like all others")];
const SWATCH: &str = r#"<rect width="14" height="14" rx="2"/>"#;

pub(super) struct Header<'a> {
    pub(super) title: &'a str,
    pub(super) subtitle: &'a str,
    pub(super) figures: &'a Figures<'a>,
    pub(super) has_bars: bool,
}

impl Header<'_> {
    pub(super) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut legend, remark) = match self.figures {
            Figures::Comparison(diff) => (COMPARISON_LEGEND.to_vec(), diff.remark().unwrap_or_default()),
            _ => (PROFILE_LEGEND.to_vec(), String::new()),
        };
        if self.has_bars {
            legend.push(("blocked", "Blocked"));
        }
        write!(
            out,
            include_str!("header.xml"),
            title = XmlText(self.title),
            subtitle = XmlText(self.subtitle),
            remark = XmlText(&remark),
            still_legend = still_legend(&legend),
            legend = wrapping_legend(&legend),
        )
    }
}

fn still_legend(entries: &[LegendEntry]) -> String {
    let mut legend = String::new();
    let mut x = 0;
    for (class, meaning) in entries {
        let text = format!(r#"<text x="19" y="11">{meaning}</text>"#);
        legend += &format!(r#"<g class="{class}" transform="translate({x})">{SWATCH}{text}</g>"#);
        // The swatch and the gaps take 44 pixels, and each letter about 7.
        x += 44 + 7 * meaning.len();
    }
    legend
}

fn wrapping_legend(entries: &[LegendEntry]) -> String {
    let mut legend = String::new();
    for (class, meaning) in entries {
        let swatch =
            format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="14" height="14">{SWATCH}</svg>"#);
        legend += &format!(r#"<span class="{class}">{swatch}{meaning}</span>"#);
    }
    legend
}
