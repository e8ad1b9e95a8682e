//! Builds a [`Profile`]: collects the distinct places that stacks pass through, then names each once.

use std::borrow::Borrow;
use std::hash::Hash;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::jit::FunctionId;
use crate::mapped_file::Backing;
use crate::native::demangle;
use crate::session::Session;
use crate::text::{printable, printable_bytes, printable_path};
use crate::unwind::{Code, Site};
use crate::{Frame, FrameKind, Options, Profile, Sample, Summary, Thread};

/// Sorting these brings together the places in one binary or function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    Jit(FunctionId, u32),
    /// A mapped file, and an address in it if the file was found.
    File(usize, Option<u64>),
    Kernel(u64),
    Unknown,
}

/// Numbers distinct values in the order that they are met.
struct Interner<T>(FxHashMap<T, u32>);

impl<T: Eq + Hash> Interner<T> {
    fn new() -> Self {
        Self(FxHashMap::default())
    }

    fn number<Q: Eq + Hash + ToOwned<Owned = T> + ?Sized>(&mut self, value: &Q) -> u32
    where
        T: Borrow<Q>,
    {
        let next = self.0.len() as u32;
        self.0.get(value).copied().unwrap_or_else(|| *self.0.entry(value.to_owned()).or_insert(next))
    }

    fn into_values(self) -> Vec<T> {
        let mut numbered: Vec<_> = self.0.into_iter().collect();
        numbered.sort_unstable_by_key(|&(_, number)| number);
        numbered.into_iter().map(|(value, _)| value).collect()
    }
}

impl Profile {
    /// Reads a raw or a converted recording. `with_lines` fills in [`Frame::source`], which takes longer.
    pub fn read(input: &Path, options: &Options, with_lines: bool) -> Result<(Self, Summary)> {
        let session = Session::open(input, options)?;
        let (mut places, mut stacks, mut threads) =
            (Interner::new(), Interner::<Vec<u32>>::new(), Interner::new());
        let (mut samples, mut numbers) = (Vec::new(), Vec::new());
        let walked = session.walk(|(_, unwound)| {
            let Some((sample, unwinder)) = unwound else { return Ok(()) };
            let stack = &unwinder.stack;
            let kernel = (0..)
                .zip(&stack.kernel)
                .map(|(depth, address)| Place::Kernel(address.wrapping_sub(depth.min(1))));
            numbers.clear();
            numbers.extend(
                kernel
                    .chain(stack.frames.iter().map(|site| place_of(&session, site)))
                    .map(|place| places.number(&place)),
            );
            if numbers.is_empty() {
                numbers.push(places.number(&Place::Unknown));
            }
            samples.push(Sample {
                time: if session.recording.events.are_timed() { sample.time } else { 0 },
                period: sample.period,
                event: sample.event as u32,
                thread: threads.number(&(sample.pid, sample.tid)),
                stack: stacks.number(&numbers[..]),
            });
            Ok(())
        })?;

        let (frames, frame_of_place) = name_places(&session, places.into_values(), with_lines);
        let mut named_stacks = Interner::new();
        let renumbered: Vec<_> = (stacks.into_values().into_iter())
            .map(|stack| {
                named_stacks
                    .number(&stack.iter().map(|&place| frame_of_place[place as usize]).collect::<Vec<_>>())
            })
            .collect();
        samples.iter_mut().for_each(|sample| sample.stack = renumbered[sample.stack as usize]);
        let threads =
            threads.into_values().into_iter().map(|(pid, tid)| thread(&session, pid, tid)).collect();
        Ok((
            Self {
                events: event_names(&session),
                threads,
                frames,
                stacks: named_stacks.into_values(),
                samples,
            },
            walked.summary,
        ))
    }
}

fn place_of(session: &Session, site: &Site<'_>) -> Place {
    match (&site.code, site.mapping) {
        (Code::Jit(hit), _) => {
            Place::Jit(hit.placement.function, (site.address - hit.placement.start) as u32)
        }
        (Code::Native(_, address), Some(mapping)) => Place::File(mapping.file, Some(*address)),
        (_, Some(mapping)) if session.processes.files[mapping.file].backing != Backing::Memory => {
            Place::File(mapping.file, None)
        }
        _ => Place::Unknown,
    }
}

/// The distinct frames, and which of them each place is.
fn name_places(session: &Session, places: Vec<Place>, with_lines: bool) -> (Vec<Frame>, Vec<u32>) {
    let mut sorted: Vec<_> = places.into_iter().zip(0..).collect();
    sorted.sort_unstable();
    let mut frames = Interner::new();
    let mut frame_of_place = vec![0; sorted.len()];
    let same_owner = |a: &(Place, usize), b: &(Place, usize)| match (a.0, b.0) {
        (Place::Jit(a, _), Place::Jit(b, _)) => a == b,
        (Place::File(a, _), Place::File(b, _)) => a == b,
        (a, b) => matches!((a, b), (Place::Kernel(_), Place::Kernel(_))),
    };
    for group in sorted.chunk_by(same_owner) {
        let addresses: Vec<_> = (group.iter())
            .map(|&(place, _)| match place {
                Place::Jit(_, offset) => offset.into(),
                Place::File(_, Some(address)) | Place::Kernel(address) => address,
                Place::File(_, None) | Place::Unknown => u64::MAX,
            })
            .collect();
        let named = match group[0].0 {
            Place::Jit(function, _) => jit_frames(session, function, &addresses, with_lines),
            Place::File(file, _) => file_frames(session, file, &addresses, with_lines),
            Place::Kernel(_) => kernel_frames(session, &addresses),
            Place::Unknown => vec![Frame {
                function: "[unknown]".into(),
                module: String::new(),
                source: None,
                kind: FrameKind::Unknown,
            }],
        };
        group
            .iter()
            .zip(named)
            .for_each(|(&(_, place), frame)| frame_of_place[place] = frames.number(&frame));
    }
    (frames.into_values(), frame_of_place)
}

fn jit_frames(session: &Session, id: FunctionId, offsets: &[u64], with_lines: bool) -> Vec<Frame> {
    let function = demangle(&session.jit.name(id));
    let lines = if with_lines { session.jit.lines(id) } else { Vec::new() };
    let frame = |&offset: &u64| {
        let line = lines[..lines.partition_point(|line| u64::from(line.offset) <= offset)].last();
        let source = line
            .filter(|line| line.line != 0)
            .map(|line| (line.file.trim_start_matches("./").to_owned(), line.line));
        Frame { function: function.clone(), module: String::new(), source, kind: FrameKind::Jit }
    };
    offsets.iter().map(frame).collect()
}

fn file_frames(session: &Session, index: usize, addresses: &[u64], with_lines: bool) -> Vec<Frame> {
    let (file, binary) = (&session.processes.files[index], session.binary(index));
    let is_jit = matches!(file.backing, Backing::Image | Backing::PerfImage);
    let (module, kind) = if is_jit {
        (String::new(), FrameKind::Jit)
    } else {
        (printable_path(&file.path).into(), FrameKind::Native)
    };
    let file_name = printable_path(Path::new(file.path.file_name().unwrap_or_default()));
    let nameless = format!("[{}]", file_name.trim_matches(['[', ']']));
    let lines = binary.filter(|_| with_lines).and_then(|binary| binary.lines(addresses.iter().copied()));
    let mut lines = lines.into_iter().flatten();
    let frame = |&address: &u64| {
        let symbol = binary.and_then(|binary| binary.function_at(address));
        // A native symbol may carry its version after an `@`.
        let symbol =
            symbol.as_deref().and_then(|symbol| if is_jit { Some(symbol) } else { symbol.split('@').next() });
        Frame {
            function: symbol.map_or_else(|| nameless.clone(), demangle),
            module: module.clone(),
            source: lines.next().flatten(),
            kind,
        }
    };
    addresses.iter().map(frame).collect()
}

fn kernel_frames(session: &Session, addresses: &[u64]) -> Vec<Frame> {
    const MODULE: &str = "[kernel]";
    let symbols = session.kernel_symbols();
    let frame = |&address: &u64| {
        let function = printable(symbols.function_at(address).unwrap_or(MODULE)).into();
        Frame { function, module: MODULE.into(), source: None, kind: FrameKind::Kernel }
    };
    addresses.iter().map(frame).collect()
}

fn thread(session: &Session, pid: u32, tid: u32) -> Thread {
    let name_of = |id| session.processes.thread_names.get(&id).filter(|name| !name.is_empty()).cloned();
    let process_name = name_of(pid).unwrap_or_else(|| pid.cast_signed().to_string());
    Thread { pid, tid, name: name_of(tid).unwrap_or_else(|| process_name.clone()), process_name }
}

fn event_names(session: &Session) -> Vec<String> {
    let mut names = session.recording.features.event_names();
    let attrs = session.recording.events.attrs().iter().enumerate();
    attrs
        .map(|(index, _)| {
            names.next().map_or_else(|| format!("event {index}"), |name| printable_bytes(name).into())
        })
        .collect()
}
