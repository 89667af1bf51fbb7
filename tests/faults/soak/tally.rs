//! The counts that the soak prints.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    ClientKilled,
    HostKilled,
    HostAndClientKilled,
    KeeperKilled,
    WardenKilled,
    UndoKilled,
    RedoKilled,
    ApplyKilled,
    RemovalKilled,
    AnswersRaced,
    AnswererKilled,
    LinkCut,
    LinkDown,
    LinkDeaf,
    FarServerKilled,
    DiskFilled,
    StallResumed,
    StallTimedOut,
    StallBrokenOff,
    StallInterrupted,
    UpgradeFromRelease,
    UpgradeFromACopyOfItself,
}

/// What got done among the faults, and was checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    MessagesAcknowledged,
    EventsAcknowledged,
    CommandsRun,
    Undos,
    Redos,
    Applies,
    TreesLeftHalfWay,
    CardsAnswered,
    FarLinesCompared,
    TurnsThatMetAFullDisk,
    OldSessionsAttached,
    WorldsLeftClean,
}

#[derive(Default)]
pub struct Tally {
    pub faults: BTreeMap<Fault, usize>,
    pub work: BTreeMap<Work, usize>,
}

impl Tally {
    pub fn all_faults(&self) -> usize {
        self.faults.values().sum()
    }

    pub fn add(&mut self, other: &Self) {
        for (fault, count) in &other.faults {
            *self.faults.entry(*fault).or_default() += count;
        }
        for (work, count) in &other.work {
            *self.work.entry(*work).or_default() += count;
        }
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} faults", self.all_faults())?;
        writeln!(f, "  faults: {}", listed(&self.faults))?;
        write!(f, "  work: {}", listed(&self.work))
    }
}

fn listed(counts: &BTreeMap<impl Debug, usize>) -> String {
    let item = |(name, count)| {
        let mut words = format!("{count}");
        for letter in format!("{name:?}").chars() {
            words.extend(letter.is_uppercase().then_some(' '));
            words.push(letter.to_ascii_lowercase());
        }
        words
    };
    Vec::from_iter(counts.iter().map(item)).join(", ")
}
