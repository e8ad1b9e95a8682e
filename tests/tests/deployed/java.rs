//! Old and new JVMs, hidden classes, and classes with a source map.

use std::fs;
use std::path::PathBuf;

use jitperf_tests::{Background, Run, Scratch, let_run, tool};

use crate::{Recording, program, write};

fn javas() -> [PathBuf; 4] {
    [tool("jdk-8/bin/java"), "java".into(), tool("jdk-25/bin/java"), tool("jdk-27/bin/java")]
}

fn compile(scratch: &Scratch, source: PathBuf) {
    scratch.command(tool("jdk-8/bin/javac")).args(["-d", "."]).arg(source).succeed();
}

#[test]
fn interpreted_frames_have_names_and_a_lambda_has_the_same_one_everywhere() {
    let scratch = Scratch::new();
    compile(&scratch, program("Lambdas.java"));
    let with_zgc = [tool("jdk-27/bin/java"), "-XX:+UseZGC".into()];
    for java in javas().map(|java| [java, "-Xshare:auto".into()]).into_iter().chain([with_zgc]) {
        let recording = Recording::of(&scratch, &[&java[..], &["Lambdas".into()]].concat());
        let callers = ["Lambdas.main(String[])", "Lambdas.serve(", "Lambdas$$Lambda.applyAsLong(long)"];
        recording.require_callers("Lambdas.grind(", 99, &callers);
        assert_eq!(recording.hottest_line_of("Lambdas.main("), "Lambdas.java:17");
        assert!(!recording.printed.contains("interpreted Java frames"), "{java:?}: {}", recording.printed);
    }
}

#[test]
fn the_newest_jvm_is_attached_to() {
    let scratch = Scratch::new();
    compile(&scratch, program("Lambdas.java"));
    let jvm = Background::start(scratch.command(tool("jdk-27/bin/java")).args(["-Xint", "Lambdas"]));
    (0..3).for_each(|_| let_run(jvm.pid()));
    Recording::attached(&scratch, &jvm).require_callers(
        "Lambdas.grind(",
        99,
        &["Lambdas.main(", "Lambdas.serve("],
    );
}

/// Makes a class as Kotlin's compiler does: the inlined loop has a line beyond the end of the file, and a source map says where
/// that comes from.
fn compile_as_kotlin(scratch: &Scratch) {
    const MAP: &str = "SMAP\nMain.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Main.kt\nMainKt\n+ 2 Util.kt\nUtilKt\n*L\n1#1,4:1\n20#2,3:5\n*E\n";
    let source = "public class MainKt { static final String FIRST = \"Main.kt\", SECOND = \"SourceDebugExtension\";\n\
                  public static void main(String[] arguments) { long x = 1;\n\
                  for (int round = Integer.parseInt(arguments[0]); round > 0; round--)\n\n\n\
                  for (int i = 0; i < 100000; i++) x = x * 6364136223846793005L + (x >>> 17);\n\
                  System.out.println(x != 0); } }\n";
    write(scratch, "MainKt.java", source);
    compile(scratch, "MainKt.java".into());
    let listing = scratch.command("javap").args(["-v", "MainKt.class"]).succeed();
    let constant = |text: &str| {
        let row = listing
            .lines()
            .find(|row| row.contains("= Utf8 ") && row.ends_with(&format!(" {text}")))
            .unwrap();
        row.trim().strip_prefix('#').unwrap().split(' ').next().unwrap().parse::<u16>().unwrap().to_be_bytes()
    };
    // The class ends with its one attribute, which names its file.
    let mut class = fs::read(scratch.path("MainKt.class")).unwrap();
    class.truncate(class.len() - 10);
    class.extend([[0, 2], constant("SourceFile"), [0, 0], [0, 2], constant("Main.kt")].as_flattened());
    class.extend([constant("SourceDebugExtension"), [0, 0], (MAP.len() as u16).to_be_bytes()].as_flattened());
    class.extend(MAP.bytes());
    fs::write(scratch.path("MainKt.class"), class).unwrap();
}

#[test]
fn an_inline_function_of_kotlin_has_its_true_line_in_each_tier() {
    let scratch = Scratch::new();
    compile_as_kotlin(&scratch);
    for java in javas() {
        for [mode, rounds] in [["-Xmixed", "2000"], ["-Xint", "100"]] {
            let recording =
                Recording::of(&scratch, &[java.clone(), mode.into(), "MainKt".into(), rounds.into()]);
            assert_eq!(recording.hottest_line_of("MainKt.main("), "Util.kt:21", "{java:?} {mode}");
        }
    }
}
