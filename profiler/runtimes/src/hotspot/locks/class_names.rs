//! Spells the name of a lock's class as Java's source does.

/// `internal` is the JVM's own form, such as `java/lang/Object` or `[B`.
pub(super) fn readable(internal: &str) -> String {
    let element = internal.trim_start_matches('[');
    let dimensions = internal.len() - element.len();
    let name = if dimensions == 0 { element } else { element_type(element) };
    // A hidden class has its address in its name, which differs from run to run.
    let name = name.split_once("+0x").map_or(name, |(name, _address)| name);
    let printable = name.replace('/', ".").replace(char::is_control, "?");
    printable + &"[]".repeat(dimensions)
}

fn element_type(descriptor: &str) -> &str {
    match descriptor {
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => descriptor.strip_prefix('L').unwrap_or(descriptor).trim_end_matches(';'),
    }
}

#[test]
fn names_are_spelled_as_in_the_source() {
    let names = ["shop/Till$Drawer", "B", "[B", "[[Ljava/lang/Long;", "Shop$$Lambda+0x00007f01", "a\nb"];
    let expected = ["shop.Till$Drawer", "B", "byte[]", "java.lang.Long[][]", "Shop$$Lambda", "a?b"];
    assert_eq!(names.map(readable), expected);
}
