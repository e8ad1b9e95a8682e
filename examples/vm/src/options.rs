//! The command line. Most flags exist to make life hard for a profiler.

const USAGE: &str = "\
Usage: example-vm [OPTIONS] [PROGRAM.toy]

  --rounds N     Run the program N times, each about a millisecond [default: 1000]
  --inline       Inline small functions
  --no-jit       Interpret every function
  --heap         Put the code on the heap, not in a mapping of its own
  --order ORDER  Log functions by address: ascending, descending or mixed [default: ascending]
  --no-unwind    Log no unwind info, so that it must be derived from the code";

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) program: Option<String>,
    pub(crate) rounds: u64,
    pub(crate) inline: bool,
    pub(crate) no_jit: bool,
    pub(crate) heap: bool,
    pub(crate) order: Order,
    pub(crate) no_unwind: bool,
}

#[derive(Default)]
pub(crate) enum Order {
    #[default]
    Ascending,
    Descending,
    Mixed,
}

impl Options {
    /// Prints the usage and exits if the command line is wrong.
    pub(crate) fn from_command_line() -> Self {
        Self::parse(std::env::args().skip(1)).unwrap_or_else(|| {
            eprintln!("{USAGE}");
            std::process::exit(2)
        })
    }

    fn parse(mut arguments: impl Iterator<Item = String>) -> Option<Self> {
        let mut options = Self { rounds: 1000, ..Self::default() };
        while let Some(argument) = arguments.next() {
            match &*argument {
                "--rounds" => options.rounds = arguments.next()?.parse().ok()?,
                "--inline" => options.inline = true,
                "--no-jit" => options.no_jit = true,
                "--heap" => options.heap = true,
                "--no-unwind" => options.no_unwind = true,
                "--order" => {
                    options.order = match &*arguments.next()? {
                        "ascending" => Order::Ascending,
                        "descending" => Order::Descending,
                        "mixed" => Order::Mixed,
                        _ => return None,
                    }
                }
                flag if flag.starts_with('-') => return None,
                _ => options.program = Some(argument),
            }
        }
        Some(options)
    }
}

impl Order {
    /// Reorders a list that is in ascending order.
    pub(crate) fn apply<T>(&self, list: &mut [T]) {
        match self {
            Self::Ascending => {}
            Self::Descending => list.reverse(),
            Self::Mixed => (0..list.len()).for_each(|start| list[start..].reverse()),
        }
    }
}
