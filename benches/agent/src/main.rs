//! What logging a function costs, beside other writers: `cargo run --release -p bench-agent`.
//!
//! Each measurement is a fresh process: this program again for the Rust writers, or `driver.c` for those in
//! C. Both take `WRITER MEASURE LOADS SIZE THREADS` and print one number.

mod driver;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const ROUNDS: usize = 11;
const DISK: &str = "/var/tmp";
const TMPFS: &str = "/dev/shm";

#[derive(Clone, Copy)]
struct Case {
    title: &'static str,
    directory: &'static str,
    measure: &'static str,
    loads: u32,
    size: u32,
    threads: u32,
    /// Whether ours are given unwind steps and three lines. The others never are.
    described: bool,
    variables: &'static [(&'static str, &'static str)],
}

const BURST: Case = Case {
    title: "256 B on disk",
    directory: DISK,
    measure: "cpu",
    loads: 200_000,
    size: 256,
    threads: 1,
    described: false,
    variables: &[],
};
const THREAD: &[(&str, &str)] = &[("JITPERF_THREAD", "1")];

const BURSTS: [Case; 9] = [
    BURST,
    Case { title: "256 B on tmpfs", directory: TMPFS, ..BURST },
    Case { title: "256 B on disk, ours with unwind info and lines", described: true, ..BURST },
    Case {
        title: "The same, as under `jitperf record`",
        described: true,
        variables: &[("JITPERF_STOCK_PERF", "0")],
        ..BURST
    },
    Case { title: "64 B on disk", size: 64, ..BURST },
    Case { title: "4 KiB on disk, 50,000 loads", size: 4096, loads: 50_000, ..BURST },
    Case { title: "256 B on disk, two threads", threads: 2, ..BURST },
    Case { title: "256 B on disk, background thread", variables: THREAD, ..BURST },
    Case { title: "256 B on disk, writev backend", variables: &[("JITPERF_BACKEND", "writev")], ..BURST },
];
const PACED: Case = Case { title: "No background thread", measure: "tail", loads: 20_000, ..BURST };
const MEMORY: Case = Case { title: "No background thread", measure: "memory", loads: 2_000_000, ..BURST };

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [writer, measure, loads, size, threads] = &arguments[..] {
        println!("{}", driver::run(writer, measure, loads.parse()?, size.parse()?, threads.parse()?)?);
        return Ok(());
    }
    let wanted = |table: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == table);
    let drivers = Drivers::build()?;
    if wanted("cpu") {
        println!("CPU ns for each load, in a burst of 200,000:\n");
        let writers = ["rust", "c", "wasmtime", "writev", "stdio", "floor"];
        drivers.table(&BURSTS, &writers, ROUNDS, 0)?;
    }
    if wanted("tail") {
        println!("p99.9 of a call in ns, at 20,000 loads of 256 B a second, on disk:\n");
        let cases = [Case { title: "Background thread", variables: THREAD, ..PACED }, PACED];
        drivers.table(&cases, &["rust", "c", "wasmtime", "writev"], ROUNDS, 0)?;
    }
    if wanted("off") {
        println!("CPU ns for each call, with logging off:\n");
        let variables = &[("JITPERF_ENABLED", "0")];
        let off = Case { title: "Switched off", measure: "off", loads: 100_000_000, variables, ..BURST };
        drivers.table(&[off], &["rust", "c", "header"], ROUNDS, 2)?;
    }
    if wanted("memory") {
        println!("Peak resident MB of the whole process, after 2,000,000 loads of 256 B:\n");
        let cases = [MEMORY, Case { title: "Background thread", variables: THREAD, ..MEMORY }];
        drivers.table(&cases, &["rust"], 1, 1)?;
    }
    Ok(())
}

fn heading(writer: &str) -> &str {
    match writer {
        "rust" => "jitperf, Rust",
        "c" => "jitperf, C",
        "header" => "jitperf, header alone",
        "writev" => "One `writev`",
        "stdio" => "Buffered stdio",
        "floor" => "Floor",
        other => other,
    }
}

struct Drivers {
    rust: PathBuf,
    linked: PathBuf,
    header_alone: PathBuf,
}

impl Drivers {
    fn build() -> Result<Self> {
        let rust = env::current_exe()?;
        let libraries = rust.with_file_name("deps");
        let sources = Path::new(env!("CARGO_MANIFEST_DIR"));
        let compile = |name: &str, flags: &[&str]| {
            let program = rust.with_file_name(name);
            let mut cc = Command::new("cc");
            cc.current_dir(sources).args(["-O2", "-pthread", "-I../../capi/include", "src/driver.c", "-o"]);
            cc.arg(&program).arg("-L").arg(&libraries).arg(format!("-Wl,-rpath,{}", libraries.display()));
            ensure!(
                cc.args(flags).status().context("cc did not start")?.success(),
                "driver.c did not compile"
            );
            Ok(program)
        };
        let linked = compile("bench-agent-linked", &["-DJITPERF_LINK", "-ljitperf"])?;
        Ok(Self { header_alone: compile("bench-agent-header", &[])?, linked, rust })
    }

    /// The figure, and the bytes written for each load. The floor writes `record_size` of them.
    fn measure(&self, case: &Case, writer: &str, record_size: u64) -> Result<(f64, u64)> {
        let program = match writer {
            "rust" | "wasmtime" => &self.rust,
            "header" => &self.header_alone,
            _ => &self.linked,
        };
        let ours = match writer {
            "rust" | "c" | "header" => Some(if case.described { "described" } else { "plain" }),
            _ => None,
        };
        let directory = tempfile::tempdir_in(case.directory)?;
        let mut command = Command::new(program);
        command.current_dir(&directory).env("JITPERF_DIR", ".").envs(case.variables.iter().copied());
        command.args([ours.unwrap_or(writer), case.measure]).env("RECORD_SIZE", record_size.to_string());
        let output = command.args([case.loads, case.size, case.threads].map(|n| n.to_string())).output()?;
        ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        let written = bytes_in(directory.path())? / u64::from(case.loads);
        ensure!(case.measure == "off" || written > case.size.into(), "{command:?} did not write every load");
        Ok((String::from_utf8(output.stdout)?.trim().parse()?, written))
    }

    /// Prints medians. Writers take turns, so that a busy moment hits them all alike.
    fn table(&self, cases: &[Case], writers: &[&str], rounds: usize, decimals: usize) -> Result<()> {
        let has_peers = writers.contains(&"wasmtime");
        let mut headings: Vec<_> = writers.iter().map(|writer| heading(writer)).collect();
        headings.extend(has_peers.then_some("wasmtime ÷ ours (Rust, C)"));
        headings.extend(has_peers.then_some("`writev` ÷ ours (Rust, C)"));
        println!("| Case | {} |\n|{}", headings.join(" | "), " --- |".repeat(headings.len() + 1));
        for case in cases {
            let mut results = vec![Vec::new(); writers.len()];
            let record_size = if writers.contains(&"floor") { self.measure(case, "rust", 0)?.1 } else { 0 };
            for _ in 0..rounds {
                for (results, writer) in results.iter_mut().zip(writers) {
                    // A virtual machine may hand idle memory back to its host, and pay dearly to touch it again.
                    if case.measure == "cpu" {
                        self.measure(case, writer, record_size)?;
                    }
                    results.push(self.measure(case, writer, record_size)?.0);
                }
            }
            let medians: Vec<f64> = results.into_iter().map(median).collect();
            let mut cells: Vec<_> = medians.iter().map(|value| format!("{value:.decimals$}")).collect();
            if let [rust, c, wasmtime, writev, ..] = medians[..] {
                cells.extend([wasmtime, writev].map(|peer| format!("{:.1}, {:.1}", peer / rust, peer / c)));
            }
            println!("| {} | {} |", case.title, cells.join(" | "));
        }
        println!();
        Ok(())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn bytes_in(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata()?.len());
    }
    fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum()
}
