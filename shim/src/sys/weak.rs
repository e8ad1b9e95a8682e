//! Asks whether a symbol is there, for much less than `dlsym` costs.

/// Whether the program, or a library that was loaded with it, exports this symbol. Use it once for each symbol.
macro_rules! is_linked {
    ($symbol:ident) => {{
        mod weak {
            #![allow(unsafe_code)]

            // The loader fills this word in if some file has the symbol. Rust has no weak references.
            std::arch::global_asm!(concat!(
                ".weak ",
                stringify!($symbol),
                "\n",
                ".pushsection .data.rel.ro.jitperf_weak_",
                stringify!($symbol),
                ", \"aw\"\n",
                ".balign 8\n",
                ".globl jitperf_weak_",
                stringify!($symbol),
                "; .hidden jitperf_weak_",
                stringify!($symbol),
                "\n",
                "jitperf_weak_",
                stringify!($symbol),
                ": .dc.a ",
                stringify!($symbol),
                "\n",
                ".popsection"
            ));

            unsafe extern "C" {
                #[link_name = concat!("jitperf_weak_", stringify!($symbol))]
                pub(super) safe static ADDRESS: usize;
            }
        }
        weak::ADDRESS != 0
    }};
}
pub(crate) use is_linked;
