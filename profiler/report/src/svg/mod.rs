//! A flame graph in one SVG file.
//!
//! The file holds a still picture, for viewers that run no scripts, and the whole call tree as JSON, from
//! which `flamegraph.js` draws again. Names only ever appear as XML text, never inside the script.

mod tree;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};

use jitperf_profile::printable;
use serde_json::json;

use self::tree::Node;
use crate::calls::{Function, Functions};
use crate::{Amount, Report};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADER: usize = 84;
const ROW: usize = 18;
/// The advance of the style sheet's font.
const LETTER: f64 = 7.25;
/// Narrower boxes are drawn only after zooming in.
const NARROWEST: f64 = 0.4;

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (functions, trees) = trees(report);
    let folded = report.options.fold_interpreter;
    let shown = &trees[usize::from(folded)];
    let scale = (WIDTH - 2.0 * MARGIN) / shown[0].amount.weight.max(1) as f64;
    let visible = || shown.iter().filter(|node| node.amount.weight as f64 * scale >= NARROWEST);
    let height = HEADER + ROW * (visible().map(|node| node.depth).max().unwrap_or(0) + 2);
    let title = printable(report.title());
    let subtitle = format!("{} samples of {}", shown[0].amount.samples, printable(&report.event.name));

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
    writeln!(out, "<title>{}</title>\n<style>\n{}</style>", Text(&title), include_str!("flamegraph.css"))?;
    writeln!(out, r#"<rect class="paper" width="100%" height="100%"/><g id="frames">"#)?;
    visible()
        .try_for_each(|node| frame(out, node, &functions[node.function as usize], scale, shown[0].amount))?;
    writeln!(out, "</g>")?;
    write!(
        out,
        include_str!("header.xml"),
        height = HEADER - 4,
        title = Text(&title),
        subtitle = Text(&subtitle)
    )?;

    let flat = |tree: &[Node]| -> Vec<u64> {
        tree.iter()
            .flat_map(|node| {
                [node.function.into(), node.depth as u64, node.start, node.amount.weight, node.amount.samples]
            })
            .collect()
    };
    let functions: Vec<_> = functions.iter().map(|f| json!([f.name, f.kind, f.module, shade(f)])).collect();
    let layout =
        json!({"margin": MARGIN, "header": HEADER, "row": ROW, "letter": LETTER, "narrowest": NARROWEST});
    let data = json!({"functions": functions, "trees": trees.map(|tree| flat(&tree)), "folded": folded, "layout": layout});
    writeln!(out, r#"<metadata id="data">{}</metadata>"#, Text(&data.to_string()))?;
    writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flamegraph.js"))
}

/// The call tree with and without the interpreter's frames. Programs with different names get a row above
/// their stacks.
fn trees<'a>(report: &'a Report) -> (Vec<Function<'a>>, [Vec<Node>; 2]) {
    let mut functions = Functions::new(&report.stacks);
    let program = |thread: u32| &*report.stacks.threads[thread as usize].process_name;
    let programs: BTreeSet<&str> = report.samples.iter().map(|sample| program(sample.thread)).collect();
    let programs = Vec::from_iter(programs);

    let root = functions.list.len() as u32;
    let groups = ["all"].iter().chain(&programs);
    functions.list.extend(groups.map(|name| Function {
        name: printable(name),
        kind: "group",
        module: Cow::from(""),
    }));
    let row = |thread| {
        let index = programs.binary_search(&program(thread)).ok().filter(|_| programs.len() > 1)?;
        Some(root + 1 + index as u32)
    };
    let trees = [false, true].map(|fold| tree::nodes(root, &functions.chains(report, fold, row)));
    (functions.list, trees)
}

fn frame(out: &mut impl Write, node: &Node, function: &Function, scale: f64, all: Amount) -> io::Result<()> {
    let (x, y) = (MARGIN + node.start as f64 * scale, HEADER + node.depth * ROW);
    let width = node.amount.weight as f64 * scale;
    let share = node.amount.percent_of(all);
    write!(out, r#"<g class="frame {} shade{}">"#, function.kind, shade(function))?;
    write!(out, "<title>{} ({} samples, {share:.2}%)</title>", Text(&function.name), node.amount.samples)?;
    write!(out, r#"<rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" rx="2"/>"#, ROW - 1)?;
    let label = label(&function.name, ((width - 6.0) / LETTER) as usize);
    writeln!(out, r#"<text x="{:.1}" y="{}">{}</text></g>"#, x + 3.0, y + ROW - 5, Text(&label))
}

fn label(name: &str, room: usize) -> String {
    match name.chars().nth(room) {
        None => name.to_owned(),
        Some(_) if room < 3 => String::new(),
        Some(_) => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// One of four shades, so that neighbours differ and a function looks the same everywhere.
fn shade(function: &Function) -> u32 {
    function.name.bytes().take(256).map(u32::from).sum::<u32>() % 4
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
