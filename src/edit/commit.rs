//! Writing a plan: all of it, or none.
//!
//! Files are written in place, so their mode, owner, attributes and other links stay.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::plan::File;
use crate::os;
use crate::os::file::{create_new, overwrite, symlink};

/// How to take back one step.
enum Undo<'a> {
    RemoveFolder(&'a Path),
    RemoveFile(&'a Path),
    Rewrite(fs::File, &'a [u8]),
    Recreate(&'a Path, &'a File),
    Relink(&'a Path, PathBuf),
}

pub fn commit(files: &BTreeMap<PathBuf, File>) -> Result<()> {
    let mut done = Vec::new();
    let Err(error) = apply(files, &mut done) else {
        return Ok(());
    };

    let mut state = "nothing was changed";
    for undo in done.iter().rev() {
        if undo.run().is_err() {
            state = "some files could not be put back, so check them all";
        }
    }
    bail!("{state}: {error:#}")
}

/// Every file is opened before any is written, since that is where a refusal or a question comes.
fn apply<'a>(files: &'a BTreeMap<PathBuf, File>, done: &mut Vec<Undo<'a>>) -> Result<()> {
    let quoted = |path: &Path| format!("'{}'", path.display());

    let mut opened = Vec::new();
    for (path, file) in files {
        if file.after.is_some() {
            let handle = open(path, file, done).with_context(|| quoted(path))?;
            opened.push((path, file, handle));
        }
    }
    for (path, file) in files {
        if file.after.is_none() {
            remove(path, file, done).with_context(|| quoted(path))?;
        }
    }
    for (path, file, handle) in opened {
        write(handle, file, done).with_context(|| quoted(path))?;
    }
    Ok(())
}

fn open<'a>(path: &'a Path, file: &File, done: &mut Vec<Undo<'a>>) -> io::Result<fs::File> {
    if file.before.is_some() {
        return OpenOptions::new().read(true).write(true).open(path);
    }
    for folder in os::missing_parents(path) {
        fs::create_dir(folder)?;
        done.push(Undo::RemoveFolder(folder));
    }
    let handle = create_new(path, file.permissions.as_ref())?;
    done.push(Undo::RemoveFile(path));
    Ok(handle)
}

fn remove<'a>(path: &'a Path, file: &'a File, done: &mut Vec<Undo<'a>>) -> io::Result<()> {
    let undo = match path.read_link() {
        Ok(target) => Undo::Relink(path, target),
        Err(_) => Undo::Recreate(path, file),
    };
    fs::remove_file(path)?;
    done.push(undo);
    Ok(())
}

fn write<'a>(mut handle: fs::File, file: &'a File, done: &mut Vec<Undo<'a>>) -> io::Result<()> {
    let before = file.before.as_deref().unwrap_or_default();
    let mut now = Vec::new();
    if !before.is_empty() && (handle.read_to_end(&mut now).is_err() || now != before) {
        return Err(io::Error::other(
            "it changed while the edit was waiting; read it again",
        ));
    }

    // A write that fails may have changed a part.
    let written = overwrite(&handle, file.after.as_deref().unwrap_or_default());
    done.push(Undo::Rewrite(handle, before));
    written
}

impl Undo<'_> {
    fn run(&self) -> io::Result<()> {
        match self {
            Self::RemoveFolder(path) => fs::remove_dir(path),
            Self::RemoveFile(path) => fs::remove_file(path),
            Self::Rewrite(handle, before) => overwrite(handle, before),
            Self::Recreate(path, file) => {
                let handle = create_new(path, file.permissions.as_ref())?;
                overwrite(&handle, file.before.as_deref().unwrap_or_default())
            }
            Self::Relink(path, target) => symlink(target, path),
        }
    }
}
