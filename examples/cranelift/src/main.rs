//! A Cranelift JIT that is visible to profilers. All that takes is in [`adapter`].

mod adapter;
mod tables;

use std::error::Error;

use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, SourceLoc};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use jitperf_agent::Unwind;

use crate::adapter::Defined;

const USAGE: &str = "usage: example-cranelift [--rounds N] [--no-unwind | --tables]";

/// Each function's name, and how often it calls the one before it.
const FUNCTIONS: [(&str, i64); 4] =
    [("clif::leaf", 3), ("clif::inner", 4), ("clif::middle", 5), ("clif::outer", 8000)];

/// The IR is written in this file, so its lines serve as the source.
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/main.rs");

/// Which unwind info is logged.
#[derive(Clone, Copy)]
enum Rules {
    FramePointer,
    Tables,
    None,
}

fn main() -> Result<(), Box<dyn Error>> {
    let (mut rounds, mut rules) = (1000, Rules::FramePointer);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match &*argument {
            "--rounds" => rounds = arguments.next().ok_or(USAGE)?.parse()?,
            "--no-unwind" => rules = Rules::None,
            "--tables" => rules = Rules::Tables,
            _ => return Err(USAGE.into()),
        }
    }

    let outer = compile(rules)?;
    println!("{}", (0..rounds).fold(1, |number, _| outer(number)));
    Ok(())
}

/// Not inlined: the compiler's large frame would push `main` out of perf's default copy of the stack.
#[inline(never)]
fn compile(rules: Rules) -> Result<extern "C" fn(u64) -> u64, Box<dyn Error>> {
    let mut module = JITModule::new(JITBuilder::with_flags(adapter::FLAGS, default_libcall_names())?);
    let (mut defined, mut last) = (Vec::new(), None);
    for (name, count) in FUNCTIONS {
        let mut context = build(&mut module, last, count);
        let id = module.declare_function(name, Linkage::Local, &context.func.signature)?;
        module.define_function(id, &mut context)?;
        defined.push((Defined::new(id, &context), tables::rules(&context, module.isa())));
        last = Some(id);
    }
    module.finalize_definitions()?;
    for (function, own_rules) in &defined {
        let code = module.get_finalized_function(function.id);
        let table = own_rules.as_ref().and_then(|own| tables::eh_frame(own, module.isa(), code));
        let unwind = match rules {
            Rules::FramePointer => Unwind::FramePointer,
            Rules::Tables => Unwind::EhFrame(table.as_ref().ok_or("Cranelift has made no unwind table")?),
            Rules::None => Unwind::None,
        };
        function.log(&module, SOURCE, unwind)?;
    }

    let outer = module.get_finalized_function(last.ok_or("there is no function")?);
    #[allow(unsafe_code)]
    // SAFETY: `build` gives every function this signature, and a dropped module leaves its code in place.
    Ok(unsafe { std::mem::transmute::<*const u8, extern "C" fn(u64) -> u64>(outer) })
}

/// `fn(x) { for i in (1..=count).rev() { x = callee(x) * 31 + i } x }`
fn build(module: &mut JITModule, callee: Option<FuncId>, count: i64) -> Context {
    let mut context = module.make_context();
    context.func.signature.params.push(AbiParam::new(I64));
    context.func.signature.returns.push(AbiParam::new(I64));
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let [entry, body, exit] = [(); 3].map(|()| builder.create_block());

    builder.switch_to_block(entry);
    builder.set_srcloc(SourceLoc::new(line!()));
    let (argument, count) = (builder.append_block_param(entry, I64), builder.ins().iconst(I64, count));
    builder.ins().jump(body, &[argument.into(), count.into()]);

    builder.switch_to_block(body);
    let [mut x, i] = [(); 2].map(|()| builder.append_block_param(body, I64));
    if let Some(callee) = callee {
        builder.set_srcloc(SourceLoc::new(line!()));
        let callee = module.declare_func_in_func(callee, builder.func);
        let call = builder.ins().call(callee, &[x]);
        x = builder.inst_results(call)[0];
    }
    builder.set_srcloc(SourceLoc::new(line!()));
    let [factor, one] = [31, 1].map(|value| builder.ins().iconst(I64, value));
    let product = builder.ins().imul(x, factor);
    let (x, i) = (builder.ins().iadd(product, i), builder.ins().isub(i, one));
    builder.ins().brif(i, body, &[x.into(), i.into()], exit, &[]);

    builder.switch_to_block(exit);
    builder.ins().return_(&[x]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());
    context
}
