//! What differs between the versions of V8. The offsets that are the same in all stand beside their uses.

use std::ffi::CStr;

use jitperf_sampler::AddressSpace;

/// The objects of one version, in a 64-bit build without pointer compression.
pub struct Layout {
    pub(crate) types: InstanceTypes,
    pub(crate) code: CodeLayout,
    /// The offset of a `JSFunction`'s `SharedFunctionInfo`.
    pub(crate) shared: usize,
    /// The offset of a `SharedFunctionInfo`'s `ScopeInfo`.
    pub(crate) scope_info: usize,
    /// Whether a `ScopeInfo` has its place in the source before its variables, or after them.
    pub(crate) scope_starts_with_position: bool,
    /// The offset of a `BytecodeArray`'s first instruction.
    pub bytecode_start: u64,
    /// The offset of its table of positions.
    pub(crate) bytecode_positions: usize,
    /// Whether the names in V8's events end in a column.
    pub names_have_columns: bool,
}

/// The numbers by which a map tells the type of its objects.
pub(crate) struct InstanceTypes {
    pub(crate) shared_function_info: u16,
    pub(crate) scope_info: u16,
    pub(crate) script: u16,
    pub(crate) debug_info: u16,
    pub(crate) bytecode_array: u16,
    pub(crate) interpreter_data: u16,
    pub(crate) code: u16,
    /// The object that holds the instructions. In Node 18 that is the `Code` itself.
    pub(crate) instruction_stream: u16,
}

pub(crate) struct CodeLayout {
    /// How many bytes of their object precede the instructions.
    pub(crate) header_size: u64,
    /// The offset of the deoptimisation data, or of baseline code's bytecode. The table of positions is the next word.
    pub(crate) data: usize,
    pub(crate) flags: usize,
    pub(crate) size: usize,
    /// The kinds of code in the flags. Maglev and TurboFan follow the baseline, and builtins precede regular expressions.
    pub(crate) baseline_kind: u32,
    pub(crate) regexp_kind: u32,
    /// The indices in the deoptimisation data. The inlinings follow the function.
    pub(crate) literals: u64,
    pub(crate) function: u64,
    /// Whether a step in a table of positions has two bits of flags, or a sign in their place.
    pub(crate) steps_have_flags: bool,
}

const NODE_18: Layout = Layout {
    types: InstanceTypes {
        shared_function_info: 257,
        scope_info: 256,
        script: 170,
        debug_info: 156,
        bytecode_array: 195,
        interpreter_data: 162,
        code: 240,
        instruction_stream: 240,
    },
    code: CodeLayout {
        header_size: 128,
        data: 16,
        flags: 48,
        size: 40,
        baseline_kind: 11,
        regexp_kind: 3,
        literals: 2,
        function: 6,
        steps_have_flags: false,
    },
    shared: 24,
    scope_info: 16,
    scope_starts_with_position: false,
    bytecode_start: 56,
    bytecode_positions: 32,
    names_have_columns: false,
};

const NODE_20: Layout = Layout {
    types: InstanceTypes {
        shared_function_info: 262,
        scope_info: 261,
        script: 167,
        debug_info: 153,
        bytecode_array: 191,
        interpreter_data: 159,
        code: 245,
        instruction_stream: 252,
    },
    code: CodeLayout { header_size: 16, size: 56, ..NODE_18.code },
    bytecode_start: 54,
    names_have_columns: true,
    ..NODE_18
};

const NODE_22: Layout = Layout {
    types: InstanceTypes {
        shared_function_info: 274,
        scope_info: 272,
        script: 167,
        debug_info: 154,
        bytecode_array: 205,
        interpreter_data: 207,
        code: 206,
        instruction_stream: 210,
    },
    code: CodeLayout { header_size: 32, data: 8, size: 52, baseline_kind: 10, ..NODE_20.code },
    shared: 32,
    bytecode_start: 64,
    bytecode_positions: 24,
    ..NODE_20
};

const NODE_24: Layout = Layout {
    types: InstanceTypes {
        shared_function_info: 282,
        scope_info: 280,
        script: 167,
        debug_info: 154,
        bytecode_array: 186,
        interpreter_data: 188,
        code: 187,
        instruction_stream: 192,
    },
    code: CodeLayout { flags: 52, size: 56, literals: 3, function: 7, ..NODE_22.code },
    scope_info: 24,
    scope_starts_with_position: true,
    ..NODE_22
};

const NODE_26: Layout = Layout {
    types: InstanceTypes {
        shared_function_info: 288,
        scope_info: 286,
        script: 166,
        debug_info: 153,
        bytecode_array: 185,
        interpreter_data: 187,
        code: 186,
        instruction_stream: 192,
    },
    code: CodeLayout { baseline_kind: 11, regexp_kind: 4, steps_have_flags: true, ..NODE_24.code },
    ..NODE_24
};

static LAYOUTS: [Layout; 5] = [NODE_18, NODE_20, NODE_22, NODE_24, NODE_26];

impl Layout {
    /// The releases of Node that [`Self::identify`] knows.
    pub const RELEASES: &str = "18, 20, 22, 24 and 26";

    /// The offset of the word in a `SharedFunctionInfo` that leads to its script.
    pub fn script_of_function(&self) -> usize {
        self.scope_info + 16
    }

    /// Goes by the constants that Node exports for debuggers, since V8 numbers its types anew in nearly every version.
    /// `symbol` gives the address of an export.
    pub fn identify(space: &AddressSpace, symbol: impl Fn(&CStr) -> Option<u64>) -> Option<&'static Self> {
        let constant = |name| {
            let mut bytes = [0; 4];
            space.read([(symbol(name)?, &mut bytes[..])])?;
            u16::try_from(u32::from_ne_bytes(bytes)).ok()
        };
        if constant(c"v8dbg_TaggedSize")? != 8 {
            return None;
        }
        let found = [
            constant(c"v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
            constant(c"v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE")?,
            constant(c"v8dbg_type_Script__SCRIPT_TYPE")?,
            constant(c"v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE")?,
            constant(c"v8dbg_type_Code__CODE_TYPE")?,
        ];
        LAYOUTS.iter().find(|Self { types, .. }| {
            found
                == [
                    types.shared_function_info,
                    types.scope_info,
                    types.script,
                    types.bytecode_array,
                    types.code,
                ]
        })
    }
}
