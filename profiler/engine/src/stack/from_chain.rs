//! The stack of a sample that the kernel has unwound, or jitperf in an earlier run.

use jitperf_perf_data::{Mode, Verdict};
use jitperf_unwind::{CodeAddress, Machine};

use super::{SampleInput, Stack};
use crate::{LocatedCode, Location, ProcessAt};

impl Stack {
    pub(super) fn locate_chain(&mut self, input: &SampleInput<'_>, process: &mut ProcessAt<'_>) {
        if input.attr.has_call_stacks() && !input.attr.is_resolved() {
            // Beyond its first address in user space, the kernel's chain goes by frame pointers that the program may not have.
            let leaf = input.chain().find(|&(mode, _)| mode == Mode::User).map(|(_, address)| address);
            let addresses = leaf.into_iter().chain(input.sample.call_sites());
            self.frames.extend(addresses.map(|address| process.locate(address)));
            return;
        }
        // In a chain that jitperf has written, every address is inside its instruction already.
        let has_return_addresses = !input.attr.is_resolved();
        for (mode, address) in input.chain() {
            if mode != Mode::User {
                continue;
            }
            let is_caller = !self.frames.is_empty();
            let address = if is_caller && has_return_addresses {
                CodeAddress::Return(address)
            } else {
                CodeAddress::Instruction(address)
            };
            self.frames.push(process.locate(address.inside()));
        }
    }

    /// The verdict of the run that has written the chain. The kernel's chains have none.
    pub(super) fn recorded_verdict(&self, input: &SampleInput<'_>) -> Option<Verdict> {
        if !input.attr.is_resolved() {
            return None;
        }
        if input.sample.verdict.is_some() {
            return input.sample.verdict;
        }
        let outermost = self.frames.last()?;
        // Release 0.1.0 did not keep its verdict.
        Some(Verdict { is_whole: is_root(outermost, input.machine), ..Verdict::default() })
    }

    /// Fills [`Stack::as_recorded`].
    pub(crate) fn locate_as_recorded(&mut self, input: &SampleInput<'_>, process: &mut ProcessAt<'_>) {
        // The kernel's call chain is kept only if there is no better one.
        if self.verdict.is_none() {
            for (mode, address) in input.chain() {
                if mode == Mode::User {
                    self.as_recorded.push(process.locate(address));
                }
            }
        }
        if let Some((Mode::User, address)) = input.sample.ip {
            self.as_recorded.push(process.locate(address));
        }
        for address in input.sample.branch_addresses() {
            self.as_recorded.push(process.locate(address));
        }
    }
}

/// Whether a binary's rules say that this code has no caller.
fn is_root(location: &Location, machine: Machine) -> bool {
    let LocatedCode::Native(binary, _) = &location.code else { return false };
    let Some(arch) = machine.arch_of(binary.machine) else { return false };
    location.rule(arch).is_some_and(|rule| rule.is_root())
}
