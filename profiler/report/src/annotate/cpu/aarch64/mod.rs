use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

pub(super) fn disassemble(code: &[u8]) -> Vec<(u32, String)> {
    let text = |word| {
        InstDecoder::default().decode(&mut U8Reader::new(word)).map_or("(bad)".into(), |it| it.to_string())
    };
    (0..).step_by(4).zip(code.chunks(4).map(text)).collect()
}
