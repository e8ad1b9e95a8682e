//! A function's unwind rules: its producer's, then those derived from its code.

use std::borrow::Cow;
use std::ops::Range;

use jitdump_format::Load;
use jitperf_cfi::eh_frame::Table;
use jitperf_cfi::{Cpu, Error, Rules, Unwind};
use jitperf_infer::Analysis;
use jitperf_unwind::Rule;

use super::Function;
use super::function::Source;
use super::known_code;
use super::logged::CodeSpan;

/// How many of the latest distinct rules a new row is compared with.
const RECENT_RULES: usize = 16;

/// [`Rules`] in little space: a function has many rows, but few distinct rules.
#[derive(Default)]
pub(super) struct RuleTable {
    rows: Vec<(Range<u32>, u32)>,
    rules: Vec<Rule>,
    contradiction: Option<u32>,
}

impl RuleTable {
    fn new(cpu: Cpu, analysis: &Analysis) -> Self {
        let mut table = Self { contradiction: analysis.contradiction, ..Self::default() };
        for (range, frame) in analysis.rules.rows() {
            let (rule, count) = (Rule::call(cpu, frame), table.rules.len());
            let known =
                (count.saturating_sub(RECENT_RULES)..count).rfind(|&index| table.rules[index] == rule);
            table.rules.extend(known.is_none().then_some(rule));
            table.rows.push((range.clone(), known.unwrap_or(count) as u32));
        }
        table
    }

    pub(super) fn at(&self, offset: u32) -> Option<&Rule> {
        let (range, rule) = self.rows.get(self.rows.partition_point(|(range, _)| range.end <= offset))?;
        range.contains(&offset).then(|| &self.rules[*rule as usize])
    }
}

impl Function {
    /// `None` for a CPU whose frames jitperf does not know.
    fn cpu(&self) -> Option<Cpu> {
        Cpu::from_elf_machine(self.machine().into())
    }

    pub(super) fn rule_table(&self) -> &RuleTable {
        let make = || Some(RuleTable::new(self.cpu()?, &self.analyse(self.cpu()?)?));
        self.details().rules.get_or_init(|| make().unwrap_or_default())
    }

    /// The producer's rules, completed with those derived from the code.
    pub fn rules(&self) -> Rules {
        let (table, mut rules) = (self.rule_table(), Rules::default());
        table
            .rows
            .iter()
            .for_each(|(range, rule)| rules.push(range.clone(), &table.rules[*rule as usize].frame()));
        rules
    }

    /// The first code offset at which the producer's rules are wrong.
    pub fn contradiction(&self) -> Option<u32> {
        self.rule_table().contradiction
    }

    fn analyse(&self, cpu: Cpu) -> Option<Analysis> {
        if let Source::PerfMap { name, .. } = &self.source {
            let code = known_code::behind(name, self.size, cpu)?;
            return Some(jitperf_infer::analyse(cpu, code, 0, None));
        }
        let (load, producer) = (self.load()?, self.producer_rules().and_then(Result::ok));
        let analyse = |producer| jitperf_infer::analyse(cpu, load.code, load.code_addr, producer);
        let mut analysis = analyse(producer.as_ref());
        // Rules that are wrong in one place deserve no trust in the others.
        if analysis.contradiction.is_some() {
            analysis.rules = analyse(None).rules;
        }
        Some(analysis)
    }

    /// `None` if the producer gave none.
    pub fn producer_rules(&self) -> Option<Result<Rules, Error>> {
        let (cpu, records, (dump, logged)) = (self.cpu()?, self.records()?, self.logged()?);
        let (info, load) = (records.unwind?, records.load);
        let own_code = CodeSpan { address: load.code_addr, size: self.size };
        let CodeSpan { address: owner, size: owner_size } =
            logged.companions().unwind_owner.unwrap_or(own_code);
        let after_code = owner.wrapping_add(u64::from(owner_size).next_multiple_of(8));
        let address = absolute_address(info.eh_frame_hdr, dump.big_endian, owner).unwrap_or(after_code);
        // A CIE is short, so the first length shows the table's byte order, which may not be the dump's.
        let big_endian = info.eh_frame.starts_with(&[0, 0]);
        let eh_frame = without_omitted_lsda(info.eh_frame);
        let table = Table::new(&eh_frame, address).big_endian(big_endian);

        let is_owner = owner == load.code_addr;
        let start = if is_owner { sole_fde_start(cpu, &table, &load) } else { None };
        match Rules::new(cpu, &Unwind::Table(table), load.code, start.unwrap_or(load.code_addr)) {
            Err(_) if !is_owner => None,
            result => Some(result),
        }
    }
}

/// LLVM's header says where the table really lies; everyone else follows perf's layout.
fn absolute_address(header: &[u8], big_endian: bool, code_address: u64) -> Option<u64> {
    const ABSOLUTE: [u8; 2] = [gimli::DW_EH_PE_udata8.0, gimli::DW_EH_PE_sdata8.0];
    let [1, encoding, _, _, pointer @ ..] = header else { return None };
    // Some versions write only the low half of the address. The table is near its code in any case.
    let low_half = if big_endian {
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
        (augmentation[1], augmentation[8]) = (b'R', encoding);
    }
    patched
}

/// A lone FDE of exactly the code's size is the code's, wherever its producer believed perf would put it.
fn sole_fde_start(cpu: Cpu, table: &Table<'_>, load: &Load<'_>) -> Option<u64> {
    let (mut count, mut code) = (0, 0..0);
    table.fdes(cpu, |fde| (count, code) = (count + 1, fde.code)).ok()?;
    (count == 1 && code.end.wrapping_sub(code.start) == load.code.len() as u64).then_some(code.start)
}
