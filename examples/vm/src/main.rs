//! A toy VM whose hand-written JIT and whose interpreter are visible to profilers. All that takes is in [`log`], in
//! [`declare`], and in the declaration itself.

mod bytecode;
mod interpreter;
mod memory;
mod options;
mod parse;
mod x86_64;

use std::error::Error;
use std::process::ExitCode;

use jitperf_agent::{Agent, Function, Unwind};

use crate::bytecode::Bytecode;
use crate::interpreter::{Entry, Interpreter};
use crate::options::Options;
use crate::x86_64::Compiled;

/// Tells profilers about a function. Call it once the code is at its final address, before it runs.
fn log(function: &Compiled, code: &[u8], options: &Options) -> Result<(), jitperf_agent::Error> {
    let unwind = if options.no_unwind { Unwind::None } else { Unwind::Steps(&function.steps) };
    let described = Function::new(function.name, code).line_rows(&function.lines).inlines(&function.inlines);
    Agent::global()?.log(described.unwind(unwind))?;
    Ok(())
}

/// Tells profilers where the interpreter's frames are, and what the functions are that those may run.
fn declare(
    interpreter: &Interpreter<'_>,
    program: &[parse::Function],
    functions: &[Bytecode],
    file: &str,
) -> Result<(), jitperf_agent::Error> {
    let agent = Agent::global()?;
    agent.declare_frames(&interpreter::declaration())?;
    agent.set_root(interpreter);
    for (function, Bytecode { instructions, lines }) in program.iter().zip(functions) {
        let code =
            Function::checked(&function.name, instructions.as_ptr().addr(), size_of_val(&instructions[..]));
        agent.log(code.bytecode().lines(file, lines))?;
    }
    Ok(())
}

/// Compiles and logs the functions, and returns their code.
fn compile(program: &[parse::Function], file: &str, options: &Options) -> Result<Vec<Entry>, Box<dyn Error>> {
    if program.is_empty() {
        return Ok(Vec::new());
    }
    let (code, mut functions) = x86_64::compile(program, file, options.inline);
    let code = memory::install(&code, options.heap)?;
    let entries = functions.iter().map(|function| memory::entry(&code[function.range.clone()])).collect();
    options.order.apply(&mut functions);
    for function in &functions {
        // A VM should run even if it cannot be profiled.
        if let Err(error) = log(function, &code[function.range.clone()], options) {
            eprintln!("example-vm: profilers will not see {}: {error}", function.name);
        }
    }
    Ok(entries)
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
    let compilable =
        program.iter().take_while(|function| !options.no_jit && !function.needs_interpreter()).count();
    let compiled = compile(&program[..compilable], &file, options)?;
    if let Some(main) = compiled.get(program.len() - 1) {
        return Ok((0..options.rounds).fold(1, |number, _| main(number)));
    }
    interpret(&program, &compiled, &file, options)
}

/// The interpreter's frames take kilobytes of stack. Apart, they do not crowd perf's copy when all code is compiled.
#[inline(never)]
fn interpret(
    program: &[parse::Function],
    compiled: &[Entry],
    file: &str,
    options: &Options,
) -> Result<u64, Box<dyn Error>> {
    let functions: Vec<_> = program.iter().map(bytecode::assemble).collect();
    let interpreter = Interpreter::new(&functions, compiled);
    if let Err(error) = declare(&interpreter, program, &functions, file) {
        eprintln!("example-vm: profilers will not see interpreted functions: {error}");
    }
    let result = (0..options.rounds).try_fold(1, |number, _| interpreter.run(number));
    if let Ok(agent) = Agent::global() {
        agent.set_root(std::ptr::null::<Interpreter<'_>>());
    }
    Ok(result.map_err(|_| "nothing has caught a `throw`, or there is a `yield` outside any coroutine")?)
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
