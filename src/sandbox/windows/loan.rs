//! The permissions that one conversation is lent, and the record by which they are taken back.
//!
//! Each right on each folder has an identifier of its own, and a command gets only those that its
//! profile names. So plan mode, and a grant for one command, change no permission back and forth.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::access::{Editor, Right};
use crate::os::windows::security::{self, Sid};
use crate::os::{self, file, text_file};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::warden;

/// JSON Lines. Each is written before what it tells of is done.
const RECORD: &str = "lent";
const MAX_RECORD_BYTES: u64 = 16 << 20;
/// The authority, and the first parts, of an account's identifier and of a capability's.
const ACCOUNT: (u8, &[u32]) = (5, &[21]);
const CAPABILITY: (u8, &[u32]) = (15, &[3, 1024]);

pub struct Loan {
    /// Its name is random, and all of the loan's identifiers start with that.
    pub folder: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    Container,
    Package(Sid),
    Temp(PathBuf),
    Tree(PathBuf),
    Alone(PathBuf),
}

fn words(bytes: &[u8]) -> Vec<u32> {
    let hash = digest(&SHA256, bytes);
    Vec::from_iter(
        hash.as_ref()
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word)),
    )
}

impl Loan {
    /// It lasts for as long as the file is held. After that, a sweep takes it back.
    pub fn open(run: &Path) -> io::Result<(Self, File)> {
        let folder = run
            .join(os::random_hex(12))
            .with_extension(warden::EXTENSION);
        os::create_private_dir(&folder)?;
        let alive = os::lock::create_held(&folder.join(warden::LOCK))?;
        Ok((Self { folder }, alive))
    }

    fn name(&self) -> String {
        let id = self.folder.file_stem().unwrap_or_default();
        format!("perch.{}", id.display())
    }

    /// Makes the container, if there is to be one, and gives the private temporary folder.
    pub fn furnish(&self, confinement: Confinement) -> Result<PathBuf> {
        let mut temp = os::resolve(&file::guarded_temp()).join(self.name());
        if confinement == Confinement::AppContainer {
            self.note(Item::Container)?;
            let package =
                security::create_container(&self.name()).context("making an AppContainer")?;
            self.note(Item::Package(package))?;
            // Windows sends a container's TEMP there whatever it is told, and may not make the folder.
            let local = std::env::var_os("LOCALAPPDATA").context("LOCALAPPDATA is not set")?;
            temp = os::resolve(local.as_ref())
                .join("Packages")
                .join(self.name())
                .join(r"AC\Temp");
        }
        self.note(Item::Temp(temp.clone()))?;
        os::create_private_dir(&temp).with_context(|| format!("can't make {}", temp.display()))?;
        Ok(temp)
    }

    pub fn package(&self) -> Option<Sid> {
        self.items().into_iter().find_map(|item| match item {
            Item::Package(sid) => Some(sid),
            _ => None,
        })
    }

    /// Gives the identifier that has the right.
    pub fn lend(
        &self,
        root: &Path,
        right: Right,
        confinement: Confinement,
        is_spared: &dyn Fn(&Path) -> bool,
    ) -> Result<Sid> {
        let purpose = words(&[file::path_to_bytes(root), &(right as u32).to_le_bytes()].concat());
        let ((authority, start), purpose) = match confinement {
            Confinement::AppContainer => (CAPABILITY, &purpose[..5]),
            _ => (ACCOUNT, &purpose[..2]),
        };
        let sid = Sid::new(authority, &[start, &self.mark(), purpose].concat());

        self.note(match right {
            Right::Look => Item::Alone(root.to_owned()),
            Right::Read | Right::Write => Item::Tree(root.to_owned()),
        })?;
        self.editor()
            .allow(root, &sid.to_bytes(), right, is_spared)
            .with_context(|| format!("can't change the permissions of {}", root.display()))?;
        Ok(sid)
    }

    /// The part that all of its identifiers have.
    fn mark(&self) -> Vec<u32> {
        words(self.name().as_bytes())[..3].to_vec()
    }

    /// Takes back all that was lent, and removes the folder. If a part fails, the record stays for
    /// the next sweep.
    pub fn end(&self) -> io::Result<()> {
        let editor = self.editor();
        let mark = Vec::from_iter(self.mark().into_iter().flat_map(u32::to_le_bytes));
        let is_own = |sid: &[u8]| memchr::memmem::find(sid, &mark).is_some();
        let mut outcome = Ok(());
        for item in self.items() {
            let ended = match item {
                Item::Tree(root) => editor.withdraw(&root, &is_own),
                Item::Alone(folder) => editor.withdraw_at(&folder, &is_own),
                Item::Temp(temp) => fs::remove_dir_all(temp),
                Item::Container => security::delete_container(&self.name()),
                Item::Package(_) => Ok(()),
            };
            use io::ErrorKind::{NotFound, PermissionDenied, Unsupported};
            if !ended.as_ref().is_err_and(|error| {
                [NotFound, PermissionDenied, Unsupported].contains(&error.kind())
            }) {
                outcome = outcome.and(ended);
            }
        }
        outcome?;

        // A file that is still open can keep its folder from going.
        let lock = self.folder.with_extension(os::random_hex(4));
        let _ =
            fs::rename(self.folder.join(warden::LOCK), &lock).and_then(|()| fs::remove_file(lock));
        fs::remove_dir_all(&self.folder)
    }

    pub fn editor(&self) -> Editor<'_> {
        let shared = self.folder.parent().unwrap_or(&self.folder);
        Editor { shared }
    }

    fn items(&self) -> Vec<Item> {
        let text =
            text_file::read_lossy(&self.folder.join(RECORD), MAX_RECORD_BYTES).unwrap_or_default();
        text.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    fn note(&self, item: Item) -> io::Result<()> {
        if self.items().contains(&item) {
            return Ok(());
        }
        let mut record = File::options()
            .create(true)
            .append(true)
            .open(self.folder.join(RECORD))?;
        // The break comes first, so a line that a crash cut short spoils no other.
        record.write_all(format!("\n{}", serde_json::to_string(&item)?).as_bytes())?;
        record.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_back_a_loan_whose_warden_has_died_and_no_other() {
        let scratch = tempfile::tempdir().unwrap();
        let run = os::resolve(scratch.path());
        let (loan, alive) = Loan::open(&run).unwrap();
        let confinement = Confinement::RestrictedToken;
        let temp = loan.furnish(confinement).unwrap();
        let lend = |right| loan.lend(&temp, right, confinement, &|_| false).unwrap();
        assert_eq!(lend(Right::Write), lend(Right::Write));
        assert_ne!(lend(Right::Write), lend(Right::Read));
        assert!(loan.items() == [Item::Temp(temp.clone()), Item::Tree(temp.clone())]);

        warden::clear_if_dead(&loan.folder);
        assert!(temp.exists());
        drop(alive);
        warden::clear_if_dead(&loan.folder);
        assert!(!temp.exists() && !loan.folder.exists());
    }
}
