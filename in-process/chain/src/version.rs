//! Reads a runtime's version, so that one with unknown structures is refused.

use jitperf_sampler::{AddressSpace, WalkRefusal};

use crate::LoadedBinary;

/// Reads a text such as `3.4.8` at `address`. A number that the text lacks is 0.
pub fn read_version(
    space: &AddressSpace,
    binary: &dyn LoadedBinary,
    address: u64,
) -> Result<[u32; 3], WalkRefusal> {
    if !binary.is_64_bit() {
        return Err(WalkRefusal::Unknown("it is a 32-bit build".into()));
    }
    let text = space.word(address, 0).ok_or(WalkRefusal::Unreadable)?.to_le_bytes();
    let mut version = [0; 3];
    let mut numbers = version.iter_mut();
    let mut number = numbers.next();
    for letter in text {
        match (letter, &mut number) {
            (b'0'..=b'9', Some(number)) => **number = **number * 10 + u32::from(letter - b'0'),
            (b'.', _) => number = numbers.next(),
            _ => break,
        }
    }
    Ok(version)
}

/// `known` lists the versions whose frames can be read.
pub fn unknown_version([major, minor, patch]: [u32; 3], known: &str) -> WalkRefusal {
    WalkRefusal::Unknown(format!("it is version {major}.{minor}.{patch}, and this jitperf knows {known}"))
}
