//! Turns the JVM's descriptors into what a Java programmer would write.

/// A method's name, such as `java.lang.String.indexOf(String, int)`. The parameters tell overloads apart.
pub(super) fn method(class: &str, name: &str, signature: &str) -> String {
    let mut rest = signature.trim_start_matches('(');
    let parameters: Vec<_> = std::iter::from_fn(|| take_parameter(&mut rest)).collect();
    format!("{}.{name}({})", class_path(class).replace('/', "."), parameters.join(", "))
}

/// The path of a class's source file, such as `java/lang/String.java`.
pub(super) fn source_path(class: &str, file: &str) -> String {
    match class_path(class).rsplit_once('/') {
        Some((package, _class)) => format!("{package}/{file}"),
        None => file.to_owned(),
    }
}

/// Turns `Ljava/lang/String;` into `java/lang/String`.
fn class_path(descriptor: &str) -> &str {
    without_serial(descriptor.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).unwrap_or(descriptor))
}

/// The name of a hidden class ends in its address or its hash, and that of a lambda may have a counter before that.
/// Both differ from run to run.
fn without_serial(path: &str) -> &str {
    let is_number = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
    let class = match path.rsplit_once(['.', '/']) {
        Some((class, serial)) if is_number(serial) => class,
        _ => return path,
    };
    match class.rsplit_once('$') {
        Some((lambda, counter)) if lambda.ends_with("$$Lambda") && is_number(counter) => lambda,
        _ => class,
    }
}

/// Takes one type off the front of `rest`.
fn take_parameter(rest: &mut &str) -> Option<String> {
    let element = rest.trim_start_matches('[');
    let brackets = "[]".repeat(rest.len() - element.len());
    let (letter, after_letter) = element.split_at_checked(1)?;
    *rest = after_letter;
    let name = match letter {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        "L" => {
            let (path, after_path) = rest.split_once(';')?;
            *rest = after_path;
            path.rsplit('/').next()?
        }
        _ => return None,
    };
    Some(format!("{name}{brackets}"))
}

/// Decodes the JVM's own form of UTF-8, which encodes the halves of a UTF-16 pair one by one.
pub(super) fn decode(mut bytes: &[u8]) -> String {
    let units = std::iter::from_fn(|| take_utf16_unit(&mut bytes));
    let characters = char::decode_utf16(units).map(|decoded| match decoded {
        Ok('\0') | Err(_) => char::REPLACEMENT_CHARACTER,
        Ok(character) => character,
    });
    characters.collect()
}

/// Takes the one to three bytes of a unit off the front of `rest`.
fn take_utf16_unit(rest: &mut &[u8]) -> Option<u16> {
    let (high_bits, length) = match *rest.first()? {
        byte @ 0xe0.. => (byte & 0x0f, 3),
        byte @ 0xc0.. => (byte & 0x1f, 2),
        byte => (byte, 1),
    };
    let continuation = &rest.split_off(..length)?[1..];
    Some(continuation.iter().fold(u16::from(high_bits), |unit, byte| unit << 6 | u16::from(byte & 0x3f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_read_as_in_java() {
        assert_eq!(
            method("La/B$C;", "f", "([[ILjava/lang/String;[La/B;Z)J"),
            "a.B$C.f(int[][], String, B[], boolean)"
        );
        assert_eq!(method("LTop;", "<init>", "()V"), "Top.<init>()");
        assert_eq!([source_path("La/b/C$D;", "C.java"), source_path("LC;", "C.kt")], ["a/b/C.java", "C.kt"]);
    }

    #[test]
    fn hidden_classes_have_the_same_name_in_every_run() {
        for class in
            ["La/B$$Lambda$14/1831932724;", "La/B$$Lambda$2.0x0000000800c03000;", "La/B$$Lambda.0x7f00;"]
        {
            assert_eq!(method(class, "run", "()V"), "a.B$$Lambda.run()");
        }
        assert_eq!(method("La/B$1.0x7f00;", "run", "()V"), "a.B$1.run()");
    }

    #[test]
    fn pairs_are_joined() {
        assert_eq!(decode(b"a\xc3\xa9\xed\xa0\xb5\xed\xb1\xa5"), "a\u{e9}\u{1d465}");
    }
}
