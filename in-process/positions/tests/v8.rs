//! Lines as Node writes them, and as it never would.

use jitperf_agent::{Inline, Line};
use jitperf_positions::{Code, LineBuffer, V8Log};

const START: &str = r"code-creation,Builtin,2,1,0x100,16,Call
code-creation,JS,10,2,0x9000,5,inner,most /\xe9.js:11:1,0xa00,~
script-source,7,/\xe9.js,ab\ncd\x2C\u65e5\nef
code-source-info,0x9000,7,0,2,C0O0,,
sfi-move,0xa00,0xb00
code-creation,JS,13,3,0x200,16,outer /\xe9.js:12:1,0xc00,o*'
";

/// Gives the last function of the log, which comes in pieces of three bytes.
fn read(rest: &str, mut check: impl FnMut(Code<'_>)) -> Vec<String> {
    let (mut log, mut buffer, mut names) = (V8Log::default(), LineBuffer::default(), Vec::new());
    for piece in format!("{START}{rest}").as_bytes().chunks(3) {
        buffer.push(piece, |line| {
            log.read(line, &(), &mut |code| {
                names.push(code.name.to_owned());
                if !code.positions.lines.is_empty() {
                    check(code);
                }
            });
        });
    }
    names
}

#[test]
fn inlined_functions_are_named_as_their_own_frames_would_be() {
    let mut checked = 0;
    let names = read("code-source-info,0x200,7,3,9,C0O3C4O1I0C8O9,F0O6,S0xb00\n", |code| {
        let row = |offset, line, column| Line::new(offset, "/é.js", line).column(column);
        assert_eq!(code.positions.lines, [row(0, 12, 1), row(4, 11, 2).inside(1), row(8, 13, 2)]);
        let inner = Inline::new("JS:*inner,most /é.js:11:1", "/é.js", 12).column(4).first_line(11);
        assert_eq!(code.positions.inlines, [inner]);
        checked += 1;
    });
    assert_eq!(checked, 1);
    assert_eq!(names, ["Builtin:Call", "JS:*outer /é.js:12:1", "JS:*outer /é.js:12:1"]);
}

#[test]
fn cycles_and_wild_indices_cost_only_the_inlines() {
    for tables in ["C0O1I0,F0O6I0,S0xb00", "C0O1I5,F0O6,S0xb00", "C0O1I0,F9O6,S0xb00"] {
        let names = read(&format!("code-source-info,0x200,7,3,9,{tables}\n"), |code| {
            assert!(code.positions.inlines.is_empty(), "{tables}");
        });
        assert_eq!(names.len(), 3, "{tables}");
    }
}
