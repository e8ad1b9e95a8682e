//! No damage to a log makes its reader panic, or give a row outside the code.

use jitperf_positions::{Code, DartLog, LineBuffer, V8Log};

const V8: &str = r"code-creation,Builtin,2,1,0x100,16,Call
code-creation,JS,10,2,0x9000,5,g /\xe9.js:1:1,0xa00,~
script-source,7,/\xe9.js,ab\ncd\x2C\u65e5\nef
code-source-info,0x9000,7,0,2,C0O0,,
sfi-move,0xa00,0xb00
code-creation,JS,13,3,0x200,16,f /\xe9.js:2:1,0xc00,*
code-source-info,0x200,7,3,9,C0O3C4O1I0C8O9I1,F0O6FO2I0,S0xb00
";
const DART: &str = "Code for optimized function 'file:///a.dart_::_f' (RegularFunction) {
        ;; B1
0x200    90 nop
        ;; goto:2 B1
        ;; Inlined [A.get:g -> ::.h]
0x208    ebf6 jmp
}
Source positions for function 'file:///a.dart_::_f' {
200-203: Function 'f': static.@1
204-207: Function 'f': static.@1Function 'get:g':.@2Function 'h': static.@3
208-20f: Function 'f': static.@1Function 'get:g':.@2Function 'h': static.@NoSource
}
";

/// The number of inlines that both readers find in `bytes`.
fn inlines_in(bytes: &[u8]) -> usize {
    let (mut v8, mut dart, mut inlines) = (V8Log::default(), DartLog::default(), 0);
    let mut take = |code: Code<'_>| {
        assert!(code.positions.lines.len() <= code.size);
        inlines += code.positions.inlines.len();
    };
    dart.named(b"*::_f", 0x200, 16);
    LineBuffer::default().push(bytes, |line| {
        v8.read(line, &(), &mut take);
        dart.read(line).iter().for_each(|code| code.with(&mut take));
    });
    inlines
}

#[test]
fn any_damage_is_survived() {
    let mut random = fastrand::Rng::with_seed(1);
    for log in [V8, DART].map(str::as_bytes) {
        assert_eq!(inlines_in(log), 2);
        for _ in 0..50_000 {
            let mut bytes = log.to_vec();
            for _ in 0..random.usize(1..4) {
                let (at, from) = (random.usize(..bytes.len()), random.usize(..log.len() - 12));
                let end = (at + random.usize(..4)).min(bytes.len());
                let pieces = [
                    &log[from..from + random.usize(..12)],
                    b"4294967295",
                    b"ffffffffffffffff",
                    b"\xc3\xa9",
                    b"\xff",
                ];
                bytes.splice(at..end, pieces[random.usize(..12).saturating_sub(7)].iter().copied());
            }
            inlines_in(&bytes);
        }
    }
}
