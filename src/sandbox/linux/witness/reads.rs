//! Judging a read, and any call on what is hidden.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::call::{Call, FileCall};
use super::perform::Outside;
use super::place::Place;
use super::{JailState, Judgement, Paused, Witness};
use crate::os::unix::procfs::Descendants;
use crate::policy::grants;
use crate::protocol::receipt::{Denial, Operation, Outcome, Rule};
use crate::protocol::sandbox::{Access, Profile};
use crate::sandbox::linux::abi::Abi;
use crate::sandbox::linux::ruleset;
use crate::sandbox::linux::stand_ins::State;
use crate::sandbox::linux::sys::{Stopped, Trap};

/// By then, whoever opened a stand-in is not waiting: with `O_NONBLOCK` the call fails at once.
const SEARCH_LIMIT: Duration = Duration::from_secs(5);

/// What Landlock's rules let a command read. A rule is for an inode, and not for a name.
pub struct Readable(HashMap<PathBuf, u64>);

impl Readable {
    pub fn under(profile: &Profile) -> Self {
        let roots = profile
            .paths(Access::Writable)
            .filter(|root| !profile.touches_credential(root));
        let all = ruleset::readable(profile)
            .into_iter()
            .chain(roots.map(Path::to_owned));
        Self(
            all.filter_map(|path| Some((path.clone(), inode(&path)?)))
                .collect(),
        )
    }
}

fn inode(path: &Path) -> Option<u64> {
    Some(path.symlink_metadata().ok()?.ino())
}

impl Witness {
    pub(super) fn kernel_reads(&self, path: &Path) -> bool {
        let Some(Readable(open)) = &self.readable else {
            return true;
        };
        path.ancestors().any(|start| {
            open.get(start)
                .is_some_and(|known| inode(start) == Some(*known))
        })
    }

    /// The profile allows it.
    pub(super) fn judge_read(&self, paused: &Paused, call: &FileCall) -> Judgement {
        let is_file = call.place.existing == Some(FileType::RegularFile);
        if is_file && !self.kernel_reads(&call.place.path) && self.shares_our_view(paused) {
            return Judgement::Respond(Outside(&self.outside).perform(call, 0));
        }
        Judgement::CONTINUE
    }

    pub(super) fn judge_hidden(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        place: &Place,
        rule: Rule,
        jail: &JailState,
    ) -> Judgement {
        let is_there = Outside(&self.outside)
            .reaches(&place.path, call.may_create())
            .is_ok();
        // The names in a folder of credentials are no secret.
        let only_lists = rule == Rule::Credential
            && call.operation() == Operation::Read
            && place.existing == Some(FileType::Directory);
        if !is_there || only_lists || !self.shares_our_view(paused) {
            return Judgement::CONTINUE;
        }
        if rule != Rule::Credential {
            return Judgement::Deny(call.denial(place, rule, None), Errno::ACCESS);
        }
        if self.is_look_for_public_key(paused.trap.thread, &place.path) {
            return Judgement::fail(Errno::ACCESS);
        }
        Judgement::Deny(credential_denial(&place.path, jail.profile), Errno::ACCESS)
    }

    /// OpenSSH opens a private key once in search of its public half, which it then finds beside
    /// it. It opens the key again only if the agent can't sign.
    fn is_look_for_public_key(&mut self, thread: Pid, key: &Path) -> bool {
        let looks_first = match self.program(thread).as_deref() {
            Some("ssh") => true,
            Some("ssh-keygen") => self.proc.arguments(thread).iter().any(|word| word == "-Y"),
            _ => false,
        };
        looks_first && self.looked_at_keys.insert((thread, key.to_owned()))
    }

    /// Holds whoever waits at a stand-in. Tells whether there is anything new to report.
    pub(super) fn tend_stand_ins(&mut self, jail: &mut JailState) -> bool {
        let mut has_news = false;
        let mut index = 0;
        while let Some(stand_in) = self.stand_ins.files.get_mut(index) {
            match stand_in.state {
                State::InUse => stand_in.arm(),
                State::Opened { at } => has_news |= self.hold_openers(index, at, jail),
                State::Armed | State::Closed => {}
            }
            index += 1;
        }
        has_news
    }

    fn hold_openers(&mut self, index: usize, opened_at: Instant, jail: &mut JailState) -> bool {
        let path = self.stand_ins.files[index].path.clone();
        let mut openers = self.waiting_to_open(&path);
        if openers.is_empty() {
            let is_late = opened_at.elapsed() > SEARCH_LIMIT;
            if is_late {
                self.refuse_unseen(index, jail);
            }
            return is_late;
        }

        openers.retain(|trap| !self.is_look_for_public_key(trap.thread, &path));
        let stopped: Vec<_> = openers
            .into_iter()
            .map(|trap| (trap, Stopped::new(trap.thread)))
            .collect();
        self.stand_ins.files[index].arm();
        let has_news = !stopped.is_empty();
        for (trap, thread) in stopped {
            // A debugger has it already.
            let Ok(thread) = thread else {
                self.refuse_unseen(index, jail);
                continue;
            };
            let paused = Paused::new(
                trap,
                Call::OpenStandIn {
                    credential: path.clone(),
                    thread,
                },
            );
            self.deny(paused, credential_denial(&path, jail.profile), jail);
        }
        has_news
    }

    /// For the end of a command, whose receipts can't wait.
    pub(in crate::sandbox) fn give_up_search(&mut self, jail: &mut JailState) {
        self.stand_ins.note_openings();
        for index in 0..self.stand_ins.files.len() {
            let stand_in = &self.stand_ins.files[index];
            if matches!(stand_in.state, State::Opened { .. })
                && self.waiting_to_open(&stand_in.path).is_empty()
            {
                self.refuse_unseen(index, jail);
            }
        }
    }

    fn refuse_unseen(&mut self, index: usize, jail: &mut JailState) {
        let stand_in = &mut self.stand_ins.files[index];
        stand_in.arm();
        jail.denials.note(
            credential_denial(&stand_in.path, jail.profile),
            Outcome::Refused,
        );
    }

    fn waiting_to_open(&self, path: &Path) -> Vec<Trap> {
        // Any other open of it is paused by the filter, and can't be stopped again.
        let opens_it = |trap: &Trap| {
            let Ok(Some(Call::File(call))) = self.read(trap) else {
                return false;
            };
            call.operation() == Operation::Read
                && call.place.path == path
                && trap.number != libc::SYS_openat2
        };
        let members = Descendants::of(getpid()).list(&self.proc).into_iter();
        let threads =
            members.flat_map(|member| self.proc.numbered(&format!("{}/task", member.pid)));
        let calls = threads.filter_map(|(thread, _)| {
            let text = self.proc.read(&format!("{thread}/syscall"))?;
            let mut fields = text.split(' ');
            let number = fields.next()?.parse().ok()?;
            let args = std::array::from_fn(|_| {
                fields
                    .next()
                    .and_then(|field| u64::from_str_radix(field.get(2..)?, 16).ok())
                    .unwrap_or_default()
            });
            // One that is held already stands still in the same call.
            let is_held = self.proc.status_field(thread, "State")?.starts_with('t');
            [Abi::Native, Abi::I386]
                .map(|abi| Trap::seen_elsewhere(thread, abi, number, args))
                .into_iter()
                .find(|trap| !is_held && opens_it(trap))
        });
        calls.collect()
    }
}

fn credential_denial(path: &Path, profile: &Profile) -> Denial {
    Denial::new(Operation::Read, path.display(), Rule::Credential)
        .with_grant(grants::reading(profile, path))
}
