//! The memory for trampolines. It is part of this library, so every unwinder and debugger has rules for it.
//!
//! An exception, `pthread_exit` and `backtrace()` must pass through a trampoline. Registering rules with
//! `__register_frame` would do that too, but libgcc 12 then takes a lock in every walk of a stack, and a walk in a
//! signal handler deadlocks. So the trampolines lie in a static array, which an FDE in our own `.eh_frame` covers.
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, slice};

use crate::platform::sys::{self, trampoline};

/// A multiple of every page size.
const BLOCK_SIZE: usize = 64 << 10;
pub(super) const PER_BLOCK: usize = BLOCK_SIZE / trampoline::CODE.len();
/// How many trampolines a process can have, at least.
const CAPACITY: usize = 500_000;
/// With room for pages of 4 KiB between the blocks.
const REGION_SIZE: usize = (CAPACITY / PER_BLOCK + 2) * (BLOCK_SIZE + 4096);

/// Its pages take no memory until they are used. Debuggers show its name for a trampoline's frame.
static mut TRAMPOLINES: [u8; REGION_SIZE] = [0; REGION_SIZE];
/// How many blocks have been handed out.
static TAKEN: AtomicUsize = AtomicUsize::new(0);

// A CIE and an FDE. The assembler's own directives cannot describe a variable. The rules tell by the registers and the
// stack how far a trampoline has got, since not every unwinder lets a rule read the instruction pointer.
global_asm!(
    "
    .set .LCFA_def_cfa_expression, 0x0f; .set .LCFA_val_expression, 0x16; .set .LCFA_offset, 0x80
    .set .LOP_deref, 0x06; .set .LOP_dup, 0x12; .set .LOP_swap, 0x16; .set .LOP_and, 0x1a; .set .LOP_minus, 0x1c
    .set .LOP_mul, 0x1e; .set .LOP_plus, 0x22; .set .LOP_shl, 0x24; .set .LOP_bra, 0x28; .set .LOP_eq, 0x29
    .set .LOP_ge, 0x2a; .set .LOP_le, 0x2c; .set .LOP_skip, 0x2f; .set .LOP_lit0, 0x30; .set .LOP_breg0, 0x70
    ",
    trampoline::constants!(),
    r#"
    .pushsection .eh_frame, "a"
    .balign .LWORD
 2: .4byte 3f - . - 4       // The length of the CIE.
    .4byte 0                // The id of a CIE.
    .byte 1                 // The version.
    .asciz "zR"
    .byte 1                 // The unit of code offsets.
    .sleb128 -.LWORD        // The unit of stack offsets.
    .byte .LRA
    .byte 1, 0x1b           // The FDE has a relative address of 32 bits.
    .balign .LWORD, 0
 3: .4byte 4f - . - 4       // The length of the FDE.
    .4byte . - 2b
    .4byte {region} - .
    .4byte {size}
    .byte 0
    "#,
    trampoline::rules!(),
    "
    .balign .LWORD, 0
 4: .popsection
    ",
    region = sym TRAMPOLINES,
    size = const REGION_SIZE,
);

/// The address of [`PER_BLOCK`] new trampolines, which stay for good.
///
/// Workaround "unmerged blocks", for stock perf: the kernel reports adjacent executable blocks as one new mapping,
/// which hides the names that a forked child has inherited. An untouched page keeps them apart.
pub(super) fn new_block() -> io::Result<usize> {
    // SAFETY: the call takes no pointer.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let region = (&raw mut TRAMPOLINES).cast::<u8>();
    let offset_of = |number: usize| region.align_offset(page) + number * (BLOCK_SIZE + page);
    let take = |number| (offset_of(number) + BLOCK_SIZE <= REGION_SIZE).then_some(number + 1);
    let number =
        TAKEN.fetch_update(Relaxed, Relaxed, take).map_err(|_| io::Error::from_raw_os_error(libc::ENOMEM))?;

    // SAFETY: the block lies in the region, and no other caller gets its number.
    let block = unsafe { slice::from_raw_parts_mut(region.add(offset_of(number)), BLOCK_SIZE) };
    for copy in block.chunks_exact_mut(trampoline::CODE.len()) {
        copy.copy_from_slice(trampoline::CODE);
    }
    // SAFETY: the block is whole pages, which are only read from here on.
    if unsafe { libc::mprotect(block.as_mut_ptr().cast(), BLOCK_SIZE, libc::PROT_READ | libc::PROT_EXEC) }
        != 0
    {
        let refusal = io::Error::last_os_error();
        // A system that forbids new code will refuse the next block too, so that should be this one again.
        let _unless_another_was_taken = TAKEN.compare_exchange(number + 1, number, Relaxed, Relaxed);
        return Err(refusal);
    }
    sys::flush_instruction_cache(block);
    Ok(block.as_ptr().expose_provenance())
}
