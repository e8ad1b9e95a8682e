//! A toy VM whose hand-written JIT is visible to profilers. All that takes is in [`log`].

mod memory;
mod options;
mod parse;
mod x86_64;

use std::error::Error;
use std::process::ExitCode;

use jitperf_agent::{Agent, Function, Unwind};

use crate::options::Options;
use crate::x86_64::Compiled;

/// Tells profilers about a function. Call it once the code is at its final address, before it runs.
fn log(function: &Compiled, code: &[u8], options: &Options) -> Result<(), jitperf_agent::Error> {
    let unwind = if options.no_unwind { Unwind::None } else { Unwind::Steps(&function.steps) };
    let described = Function::new(function.name, code).line_rows(&function.lines).inlines(&function.inlines);
    Agent::global()?.log(described.unwind(unwind))?;
    Ok(())
}

fn run(options: &Options) -> Result<u64, Box<dyn Error>> {
    if !cfg!(target_arch = "x86_64") {
        return Err("this JIT emits x86-64 code only; example-cranelift runs on other CPUs".into());
    }
    // Profilers show the source, so they need its absolute path.
    let (file, source) = match &options.program {
        Some(path) => (std::path::absolute(path)?.display().to_string(), std::fs::read_to_string(path)?),
        None => (
            concat!(env!("CARGO_MANIFEST_DIR"), "/checksum.toy").into(),
            include_str!("../checksum.toy").into(),
        ),
    };
    let program = parse::parse(&source)?;
    let (code, mut functions) = x86_64::compile(&program, &file, options.inline);
    let code = memory::install(&code, options.heap)?;
    let entry = memory::entry(&code[functions[functions.len() - 1].range.clone()]);

    options.order.apply(&mut functions);
    for function in &functions {
        // A VM should run even if it cannot be profiled.
        if let Err(error) = log(function, &code[function.range.clone()], options) {
            eprintln!("example-vm: profilers will not see {}: {error}", function.name);
        }
    }
    Ok((0..options.rounds).fold(1, |number, _| entry(number)))
}

fn main() -> ExitCode {
    match run(&Options::from_command_line()) {
        Ok(result) => println!("{result}"),
        Err(error) => {
            eprintln!("example-vm: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
