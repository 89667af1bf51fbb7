//! The sandboxes that a test can ask for, and which of them work here.

use std::sync::LazyLock;

use super::World;
use crate::support::can_run;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confinement {
    Namespaces,
    Landlock,
    NamespacesUnwitnessed,
    LandlockUnwitnessed,
}

impl Confinement {
    /// As perch would choose.
    pub fn best() -> Self {
        if Self::Namespaces.works_here() {
            Self::Namespaces
        } else {
            Self::Landlock
        }
    }

    /// Those of them that work here. The others are said to be skipped.
    pub fn among<const N: usize>(all: [Self; N]) -> impl Iterator<Item = Self> {
        all.into_iter()
            .filter(|confinement| confinement.can_be_tested())
    }

    pub fn can_be_tested(self) -> bool {
        can_run(
            self.works_here(),
            &format!("{self:?} does not work here; see `perch doctor`"),
        )
    }

    pub fn is_witnessed(self) -> bool {
        matches!(self, Self::Namespaces | Self::Landlock)
    }

    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Namespaces | Self::NamespacesUnwitnessed)
    }

    pub(super) fn settings(self) -> String {
        let confinement = if self.has_namespaces() {
            "namespaces"
        } else {
            "landlock"
        };
        let witness = if self.is_witnessed() { "auto" } else { "off" };
        format!("[sandbox]\nconfinement = \"{confinement}\"\nwitness = \"{witness}\"")
    }

    fn works_here(self) -> bool {
        static WORKS: LazyLock<[bool; 2]> = LazyLock::new(|| {
            [Confinement::Namespaces, Confinement::Landlock].map(|confinement| {
                let world = World::unconfined();
                world.set(&confinement.settings());
                world.run(&["doctor"]).stdout.contains("with the witness")
            })
        });
        WORKS[usize::from(!self.has_namespaces())]
    }
}
