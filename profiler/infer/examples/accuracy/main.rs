//! Measures derived rules against the `.eh_frame` of any ELF files, and prints a Markdown table.
//!
//! `cargo run --release -p jitperf-infer --example accuracy -- [--list] FILE…`
//!
//! `--list` also names each instruction with a wrong rule or none. `docs/unwinding.md` has the method.

mod compare;
mod measure;
mod objdump;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use measure::{Tally, measure};

fn main() -> ExitCode {
    let (flags, paths): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    if paths.is_empty() || flags.iter().any(|flag| flag != "--list") {
        eprintln!("usage: accuracy [--list] FILE...");
        return ExitCode::from(2);
    }
    let faults: &mut dyn Write = if flags.is_empty() { &mut io::sink() } else { &mut io::stdout() };
    let mut tallies = Vec::new();
    for path in &paths {
        match measure(Path::new(path), faults) {
            Ok(tally) => tallies.push(tally),
            Err(error) => {
                eprintln!("{path}: {error}");
                return ExitCode::FAILURE;
            }
        }
    }
    println!(
        "| File | Instructions | With a rule | Reachable | With a rule | Differ | Wrong | False alarms | ns |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |");
    let mut total = Tally::default();
    for (path, tally) in paths.iter().zip(&tallies) {
        print_row(path, tally);
        total.all += tally.all;
        total.all_with_rule += tally.all_with_rule;
        total.reachable += tally.reachable;
        total.reachable_with_rule += tally.reachable_with_rule;
        total.differing += tally.differing;
        total.by_faulty_table += tally.by_faulty_table;
        total.false_alarms += tally.false_alarms;
        total.time += tally.time;
    }
    print_row("All", &total);
    ExitCode::SUCCESS
}

fn print_row(name: &str, tally: &Tally) {
    let Tally { all, all_with_rule, reachable, reachable_with_rule, differing, false_alarms, time, .. } =
        *tally;
    println!(
        "| {name} | {all} | {:.2}% | {reachable} | {:.2}% | {:.3}% | {:.3}% | {false_alarms} | {:.0} |",
        100.0 * all_with_rule as f64 / all as f64,
        tally.coverage(),
        100.0 * differing as f64 / reachable_with_rule as f64,
        tally.error_rate(),
        time.as_nanos() as f64 / all as f64,
    );
}
