//! One measurement of a writer in Rust. `driver.c` does the same for those in C.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use anyhow::{Context, Result, bail};
use jitperf_agent::Step::{Alloc, Free, Pop, Push};
use jitperf_agent::x86_64::RBX;
use jitperf_agent::{Agent, Function, Unwind};
use rustix::time::{ClockId, clock_gettime};
use wasmtime_internal_jit_debug::perf_jitdump::JitDumpFile;

const NAME: &str = "module::function";
const PACE: Duration = Duration::from_micros(50);

pub(crate) fn run(writer: &str, measure: &str, loads: u32, size: u32, threads: u32) -> Result<f64> {
    let code = vec![0x90; size as usize];
    let workload = Workload { measure, loads, threads, code: &code, start: cpu_time() };
    match writer {
        "plain" => {
            let agent = Agent::global()?;
            workload.run(|code| agent.log(Function::new(black_box(NAME), code)).is_ok())
        }
        "described" => {
            let agent = Agent::global()?;
            let frame = AtomicU32::new(32);
            workload.run(|code| {
                // The agent reuses its tables when a function is like the last, so none is.
                let bytes = frame.load(Relaxed) ^ 16;
                frame.store(bytes, Relaxed);
                let steps =
                    [(1, Push(RBX)), (5, Alloc(bytes)), (size - 2, Free(bytes)), (size - 1, Pop(RBX))];
                let function = Function::new(black_box(NAME), code).unwind(Unwind::Steps(&steps));
                agent.log(function.lines("module.src", &[(0, 1), (12, 2), (40, 3)])).is_ok()
            })
        }
        "wasmtime" => {
            // As Wasmtime uses it: behind a lock, with the time taken inside.
            let pid = process::id();
            let file = Mutex::new(JitDumpFile::new(format!("jit-{pid}.dump"), 62)?);
            workload.run(|code| {
                file.lock().is_ok_and(|mut file| {
                    let time = file.get_time_stamp();
                    file.dump_code_load_record(NAME, code, time, pid, pid).is_ok()
                })
            })
        }
        _ => bail!("no writer is called {writer}"),
    }
}

struct Workload<'a> {
    measure: &'a str,
    loads: u32,
    threads: u32,
    code: &'a [u8],
    /// The CPU time from before the file was made.
    start: f64,
}

impl Workload<'_> {
    fn run(&self, log: impl Fn(&[u8]) -> bool + Sync) -> Result<f64> {
        if self.measure == "tail" {
            return Ok(self.tail(log));
        }
        let burst = || (0..self.loads / self.threads).for_each(|_| assert!(log(self.code)));
        thread::scope(|scope| {
            for _ in 1..self.threads {
                scope.spawn(burst);
            }
            burst();
        });
        if self.measure == "memory" {
            peak_resident_mb()
        } else {
            Ok((cpu_time() - self.start) / f64::from(self.loads))
        }
    }

    fn tail(&self, log: impl Fn(&[u8]) -> bool) -> f64 {
        let mut times = vec![Duration::MAX; self.loads as usize];
        for time in &mut times {
            let start = Instant::now();
            assert!(log(self.code));
            *time = start.elapsed();
            // The spin stands for compiling the next function.
            while start.elapsed() < PACE {}
        }
        times.sort();
        times[times.len() * 999 / 1000].as_nanos() as f64
    }
}

fn cpu_time() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn peak_resident_mb() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kib.context("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6)
}
