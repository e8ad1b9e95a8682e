//! A function's unwind rules: its producer's, then those derived from its code.

use std::borrow::Cow;
use std::ops::Range;

use jitdump_format::{Endian, Load};
use jitperf_cfi::eh_frame::{Fde, Table};
use jitperf_cfi::{Cpu, Error, Rules, Unwind};
use jitperf_infer::Analysis;
use jitperf_unwind::Rule;

use super::JitFunction;
use super::function::FunctionSource;
use super::known_code;
use super::logged::CodeSpan;

/// How many of the latest distinct rules a new row is compared with.
const RECENT_RULES: usize = 16;

/// [`Rules`] in little space: a function has many rows, but few distinct rules.
#[derive(Default)]
pub(super) struct RuleTable {
    rows: Vec<RuleRow>,
    rules: Vec<Rule>,
    contradiction: Option<u32>,
}

struct RuleRow {
    offsets: Range<u32>,
    /// An index into [`RuleTable::rules`].
    rule: u32,
}

impl RuleTable {
    fn new(cpu: Cpu, analysis: &Analysis) -> Self {
        let mut table = Self { contradiction: analysis.contradiction, ..Self::default() };
        for (offsets, frame) in analysis.rules.rows() {
            let rule = table.index_of(Rule::call(cpu, frame));
            table.rows.push(RuleRow { offsets: offsets.clone(), rule });
        }
        table
    }

    /// Adds a rule unless it equals a recent rule, and returns its index.
    fn index_of(&mut self, rule: Rule) -> u32 {
        let count = self.rules.len();
        let mut recent = count.saturating_sub(RECENT_RULES)..count;
        if let Some(index) = recent.rfind(|&index| self.rules[index] == rule) {
            return index as u32;
        }
        self.rules.push(rule);
        count as u32
    }

    pub(super) fn at(&self, offset: u32) -> Option<&Rule> {
        let row = self.rows.get(self.rows.partition_point(|row| row.offsets.end <= offset))?;
        row.offsets.contains(&offset).then(|| &self.rules[row.rule as usize])
    }
}

impl JitFunction {
    /// `None` for a CPU whose frames jitperf does not know.
    fn cpu(&self) -> Option<Cpu> {
        Cpu::from_elf_machine(self.machine().into())
    }

    pub(super) fn rule_table(&self) -> &RuleTable {
        self.details().rules.get_or_init(|| {
            if let Some(cpu) = self.cpu()
                && let Some(analysis) = self.analyse(cpu)
            {
                RuleTable::new(cpu, &analysis)
            } else {
                RuleTable::default()
            }
        })
    }

    /// The producer's rules, completed with those derived from the code.
    pub fn rules(&self) -> Rules {
        let table = self.rule_table();
        let mut rules = Rules::default();
        for row in &table.rows {
            rules.push(row.offsets.clone(), &table.rules[row.rule as usize].frame());
        }
        rules
    }

    /// The first code offset at which the producer's rules are wrong.
    pub fn contradiction(&self) -> Option<u32> {
        self.rule_table().contradiction
    }

    fn analyse(&self, cpu: Cpu) -> Option<Analysis> {
        if let FunctionSource::PerfMap { name, .. } = &self.source {
            let code = known_code::behind(name, self.size, cpu)?;
            return Some(jitperf_infer::analyse(cpu, code, 0, None));
        }
        let load = self.load()?;
        let producer = self.producer_rules().and_then(Result::ok);
        let analyse = |producer| jitperf_infer::analyse(cpu, load.code, load.code_addr, producer);
        let mut analysis = analyse(producer.as_ref());
        // Rules that are wrong in one place deserve no trust in the others.
        if analysis.contradiction.is_some() {
            analysis.rules = analyse(None).rules;
        }
        Some(analysis)
    }

    /// The rules in the function's unwind record, or why they cannot be read. `None` if the producer gave none.
    pub fn producer_rules(&self) -> Option<Result<Rules, Error>> {
        let cpu = self.cpu()?;
        let (dump, logged) = self.logged()?;
        let records = self.records()?;
        let info = records.unwind?;
        let load = records.load;
        let own_code = CodeSpan { address: load.code_addr, size: self.size };
        let owner = logged.companions().unwind_owner.unwrap_or(own_code);
        // perf puts the table at the first multiple of 8 after the code.
        let after_code = owner.address.wrapping_add(u64::from(owner.size).next_multiple_of(8));
        let address = absolute_address(info.eh_frame_hdr, dump.endian, owner.address).unwrap_or(after_code);
        // A CIE is short, so the first length shows the table's byte order, which may not be the dump's.
        let big_endian = info.eh_frame.starts_with(&[0, 0]);
        let eh_frame = without_omitted_lsda(info.eh_frame);
        let table = Table::new(&eh_frame, address).big_endian(big_endian);

        let is_owner = owner.address == load.code_addr;
        let start = if is_owner { sole_fde_start(cpu, &table, &load) } else { None };
        match Rules::new(cpu, &Unwind::Table(table), load.code, start.unwrap_or(load.code_addr)) {
            // Another function's table need not cover this function.
            Err(_) if !is_owner => None,
            result => Some(result),
        }
    }
}

/// The table's address, if `.eh_frame_hdr` gives it as an absolute pointer. LLVM's header does, and all other
/// producers follow perf's layout.
fn absolute_address(header: &[u8], endian: Endian, code_address: u64) -> Option<u64> {
    const ABSOLUTE: [u8; 2] = [gimli::DW_EH_PE_udata8.0, gimli::DW_EH_PE_sdata8.0];
    let [1, encoding, _, _, pointer @ ..] = header else { return None };
    // Some versions write only the low half of the address. The table is near its code in any case.
    let low_half = if endian == Endian::Big {
        u32::from_be_bytes(*pointer.last_chunk()?)
    } else {
        u32::from_le_bytes(*pointer.first_chunk()?)
    };
    let distance = low_half.wrapping_sub(code_address as u32).cast_signed();
    ABSOLUTE.contains(encoding).then(|| code_address.wrapping_add_signed(distance.into()))
}

/// V8's CIE announces an LSDA pointer and then omits it, which gimli refuses. Repeating the `R` item in its
/// place says the same in as many bytes.
fn without_omitted_lsda(eh_frame: &[u8]) -> Cow<'_, [u8]> {
    const AUGMENTATION_AT: usize = 9;
    const OMIT: u8 = gimli::DW_EH_PE_omit.0;
    let mut patched = Cow::Borrowed(eh_frame);
    if let Some(&[b'z', b'L', b'R', 0, _, _, _, 2, OMIT, encoding, ..]) = eh_frame.get(AUGMENTATION_AT..) {
        let augmentation = &mut patched.to_mut()[AUGMENTATION_AT..];
        // The `L` of the augmentation string, and its byte in the augmentation data.
        augmentation[1] = b'R';
        augmentation[8] = encoding;
    }
    patched
}

/// A lone FDE of exactly the code's size describes that code, at whatever address the producer believed perf would
/// put the code. Returns that address.
fn sole_fde_start(cpu: Cpu, table: &Table<'_>, load: &Load<'_>) -> Option<u64> {
    let mut count = 0;
    let mut code = 0..0;
    let note_fde = |fde: Fde| {
        count += 1;
        code = fde.code;
    };
    table.fdes(cpu, note_fde).ok()?;
    (count == 1 && code.end.wrapping_sub(code.start) == load.code.len() as u64).then_some(code.start)
}
