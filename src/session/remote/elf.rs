//! Whether a file is a program that runs on a Linux machine with nothing else installed.

const LITTLE_ENDIAN_64_BIT: &[u8] = b"\x7fELF\x02\x01";
const PT_INTERP: u32 = 3;

/// Those that releases are made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Processor {
    X86_64,
    Aarch64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("is not a 64-bit Linux program")]
    NoProgram,
    #[error("is for another processor")]
    OtherProcessor,
    #[error("is not static")]
    Dynamic,
}

impl Processor {
    /// From what `uname -sm` prints.
    pub fn of_linux(platform: &str) -> Option<Self> {
        match platform.strip_prefix("Linux ")? {
            "x86_64" | "amd64" => Some(Self::X86_64),
            "aarch64" | "arm64" => Some(Self::Aarch64),
            _ => None,
        }
    }

    /// As in the name of a release's archive.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    fn elf_machine(self) -> u16 {
        match self {
            Self::X86_64 => 62,
            Self::Aarch64 => 183,
        }
    }
}

/// `start` is the file as far as the end of its program headers, or further.
pub fn check(start: &[u8], processor: Processor) -> Result<(), Misfit> {
    let (machine, segments) = read(start).ok_or(Misfit::NoProgram)?;
    if machine != processor.elf_machine() {
        Err(Misfit::OtherProcessor)
    } else if segments.contains(&PT_INTERP) {
        Err(Misfit::Dynamic)
    } else {
        Ok(())
    }
}

/// The machine, and the type of each segment.
fn read(file: &[u8]) -> Option<(u16, Vec<u32>)> {
    file.strip_prefix(LITTLE_ENDIAN_64_BIT)?;
    let half = |offset| field(file, offset).map(u16::from_le_bytes);
    let table = usize::try_from(u64::from_le_bytes(field(file, 32)?)).ok()?;
    let (machine, entry_size, count) = (half(18)?, half(54)?, half(56)?);

    let segment = |index: u16| {
        let offset = table.checked_add(usize::from(index) * usize::from(entry_size))?;
        field(file, offset).map(u32::from_le_bytes)
    };
    let segments: Vec<u32> = (0..count).map(segment).collect::<Option<_>>()?;
    (!segments.is_empty()).then_some((machine, segments))
}

fn field<const N: usize>(file: &[u8], offset: usize) -> Option<[u8; N]> {
    file.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(machine: u8, segments: &[u8]) -> Vec<u8> {
        let mut file = LITTLE_ENDIAN_64_BIT.to_vec();
        file.resize(64, 0);
        (file[18], file[32], file[54], file[56]) = (machine, 64, 56, segments.len() as u8);
        for segment in segments {
            file.push(*segment);
            file.extend([0; 55]);
        }
        file
    }

    #[test]
    fn only_a_static_program_for_that_processor_fits() {
        let mut far_table = program(183, &[1]);
        far_table[32..40].fill(0xff);
        let table = [
            (program(183, &[1, 2]), Ok(())),
            (program(183, &[6, 3, 1]), Err(Misfit::Dynamic)),
            (program(62, &[1]), Err(Misfit::OtherProcessor)),
            (program(183, &[]), Err(Misfit::NoProgram)),
            (far_table, Err(Misfit::NoProgram)),
            (b"#!/bin/sh\n".to_vec(), Err(Misfit::NoProgram)),
        ];
        for (file, expected) in table {
            assert_eq!(check(&file, Processor::Aarch64), expected);
        }

        let whole = program(183, &[1, 3]);
        for end in 0..whole.len() {
            assert!(check(&whole[..end], Processor::Aarch64).is_err());
        }
    }
}
