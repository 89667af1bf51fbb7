//! Writing a plan: all of it, or none.
//!
//! Files are written in place, so their mode, owner, attributes and other links stay.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::plan::File;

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
    let Err((path, error)) = apply(files, &mut done) else {
        return Ok(());
    };
    let failures = done
        .into_iter()
        .rev()
        .filter(|undo| undo.run().is_err())
        .count();
    let state = if failures == 0 {
        "nothing was changed"
    } else {
        "some files could not be put back, so check them all"
    };
    Err(anyhow!("{state}: '{}': {error}", path.display()))
}

/// Every file is opened before any is written, since that is where a refusal or a question comes.
fn apply<'a>(
    files: &'a BTreeMap<PathBuf, File>,
    done: &mut Vec<Undo<'a>>,
) -> Result<(), (&'a Path, io::Error)> {
    let mut opened = Vec::new();
    for (path, file) in files {
        if let Some(after) = &file.after {
            opened.push((
                path.as_path(),
                open(path, file, done).map_err(|error| (path.as_path(), error))?,
                file,
                after,
            ));
        }
    }
    for (path, file) in files.iter().filter(|(_, file)| file.after.is_none()) {
        let undo = path
            .read_link()
            .map_or(Undo::Recreate(path, file), |target| {
                Undo::Relink(path, target)
            });
        fs::remove_file(path).map_err(|error| (path.as_path(), error))?;
        done.push(undo);
    }
    for (path, mut handle, file, after) in opened {
        let mut now = Vec::new();
        let before = file.before.as_deref().unwrap_or_default();
        if !before.is_empty() && (handle.read_to_end(&mut now).is_err() || now != before) {
            return Err((
                path,
                io::Error::other("it changed while the edit was waiting; read it again"),
            ));
        }
        let written = write(&handle, after);
        done.push(Undo::Rewrite(handle, before));
        written.map_err(|error| (path, error))?;
    }
    Ok(())
}

fn open<'a>(path: &'a Path, file: &File, done: &mut Vec<Undo<'a>>) -> io::Result<fs::File> {
    if file.before.is_some() {
        return OpenOptions::new().read(true).write(true).open(path);
    }
    let missing: Vec<&Path> = path
        .ancestors()
        .skip(1)
        .take_while(|folder| !folder.exists())
        .collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)?;
        done.push(Undo::RemoveFolder(folder));
    }
    create(path, file).inspect(|_| done.push(Undo::RemoveFile(path)))
}

fn create(path: &Path, file: &File) -> io::Result<fs::File> {
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(file.mode.unwrap_or(0o666))
        .open(path)
}

fn write(handle: &fs::File, bytes: &[u8]) -> io::Result<()> {
    handle.write_all_at(bytes, 0)?;
    handle.set_len(bytes.len() as u64)
}

impl Undo<'_> {
    fn run(&self) -> io::Result<()> {
        match self {
            Self::RemoveFolder(path) => fs::remove_dir(path),
            Self::RemoveFile(path) => fs::remove_file(path),
            Self::Rewrite(handle, before) => write(handle, before),
            Self::Recreate(path, file) => write(
                &create(path, file)?,
                file.before.as_deref().unwrap_or_default(),
            ),
            Self::Relink(path, target) => std::os::unix::fs::symlink(target, path),
        }
    }
}
