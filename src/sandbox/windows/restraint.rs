//! From a profile to the permissions that it needs, and the token or container that has them.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::access::{Editor, Right};
use super::helpers;
use super::loan::Loan;
use crate::os::windows::security::{Sid, Token};
use crate::os::windows::spawn::Restraint;
use crate::os::{self, process};
use crate::protocol::sandbox::{Access, Confinement, Profile};

struct Lender<'a> {
    loan: &'a Loan,
    profile: &'a Profile,
    confinement: Confinement,
    /// Each root that has been lent, with the identifier that has the right there.
    lent: Vec<(PathBuf, Sid)>,
}

/// Lends what the profile allows, and gives what a command with that profile starts under.
pub fn prepare(loan: &Loan, profile: &Profile, confinement: Confinement) -> Result<Restraint> {
    helpers::install(loan).context("writing the helpers for Node and Python")?;
    let mut lender = Lender {
        loan,
        profile,
        confinement,
        lent: Vec::new(),
    };
    for root in profile
        .paths(Access::Writable)
        .chain(profile.paths(Access::WritableFile))
    {
        lender.lend(root, Right::Write)?;
    }
    if confinement == Confinement::RestrictedToken {
        let token = Token::write_restricted(&lender.into_sids());
        return Ok(Restraint::Token(
            token.context("making a restricted token")?,
        ));
    }

    lender.lend_for_reading()?;
    Ok(Restraint::Container {
        package: loan.package().context("the AppContainer has gone")?,
        capabilities: lender.into_sids(),
    })
}

impl Lender<'_> {
    fn lend_for_reading(&mut self) -> Result<()> {
        let (profile, own_binary) = (self.profile, os::resolve(process::own_binary().as_ref()));
        let roots = profile
            .workspace
            .iter()
            .chain(&profile.readable)
            .chain([&own_binary]);
        for root in roots
            .map(PathBuf::as_path)
            .chain(profile.paths(Access::Git))
        {
            match self.lend(root, Right::Read) {
                // What is not the user's to lend, as in Program Files, is mostly open to all containers.
                Err(error) if is_refusal(&error) => {}
                lent => lent?,
            }
        }

        // They are among perch's own files, which are otherwise hidden.
        let helpers = helpers::folder(self.loan);
        let sid = self
            .loan
            .lend(&helpers, Right::Read, self.confinement, &|_| false)?;
        self.lent.push((helpers, sid));

        let above = self
            .lent
            .iter()
            .flat_map(|(root, _)| root.ancestors().skip(1));
        for folder in BTreeSet::from_iter(above.map(Path::to_owned)) {
            if let Ok(sid) = self
                .loan
                .lend(&folder, Right::Look, self.confinement, &|_| true)
            {
                self.lent.push((folder, sid));
            }
        }
        Ok(())
    }

    fn lend(&mut self, root: &Path, right: Right) -> Result<()> {
        let profile = self.profile;
        let is_closed = |path: &Path| {
            profile.check_read(path).is_err()
                || (right == Right::Write && profile.check_write(path).is_err())
        };
        if is_closed(root) {
            return Ok(());
        }
        let sid = self.loan.lend(root, right, self.confinement, &is_closed)?;

        // What was made since the root was lent, such as a new `.git`, has inherited the right.
        let special = profile
            .zones
            .iter()
            .map(|zone| &*zone.path)
            .chain(profile.hidden());
        for path in special.filter(|path| path.starts_with(root) && is_closed(path)) {
            close(&self.loan.editor(), path, &sid.to_bytes())
                .with_context(|| format!("can't guard {}", path.display()))?;
        }
        self.lent.push((root.to_owned(), sid));
        Ok(())
    }

    fn into_sids(self) -> Vec<Sid> {
        self.lent.into_iter().map(|(_, sid)| sid).collect()
    }
}

fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::PermissionDenied)
}

fn close(editor: &Editor, path: &Path, sid: &[u8]) -> io::Result<()> {
    if editor.allows(path, sid)? {
        editor.withdraw(path, &|other| other == sid)?;
    }
    Ok(())
}
