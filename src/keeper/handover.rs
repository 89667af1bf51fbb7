//! The files by which a command is given its prelude, and gives back what it carries.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use crate::os::process;
use crate::protocol::session::{CARRY_FD, PRELUDE_FD, Spec};

const MAX_CARRIED_BYTES: u64 = 16 << 20;

pub struct Handover {
    prelude: Option<File>,
    pub carry: Option<File>,
}

impl Handover {
    pub fn new(spec: &Spec) -> io::Result<Self> {
        Ok(Self {
            prelude: spec.prelude.as_deref().map(file_with).transpose()?,
            carry: spec.carry.then(process::scratch_file).transpose()?,
        })
    }

    /// Each with the number by which the command knows it.
    pub fn files(&self) -> impl Iterator<Item = (i32, &File)> {
        let both = [(PRELUDE_FD, &self.prelude), (CARRY_FD, &self.carry)];
        both.into_iter()
            .filter_map(|(number, file)| Some((number, file.as_ref()?)))
    }
}

fn file_with(contents: &str) -> io::Result<File> {
    let mut file = process::scratch_file()?;
    file.write_all(contents.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

pub fn read_back(mut carry: File) -> Option<String> {
    let mut bytes = Vec::new();
    carry.rewind().ok()?;
    carry.take(MAX_CARRIED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
