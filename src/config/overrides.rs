//! Settings given as `key=value`, with `-c` or `/set`.

use toml::Value;

/// A later one wins over an earlier one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overrides(Vec<String>);

impl Overrides {
    pub const CONTEXT_WINDOW: &str = "context_window";

    /// They take the place of those with the same keys.
    pub fn add(&mut self, added: Self) {
        self.give_way_to(&added);
        self.0.extend(added.0);
    }

    pub fn give_way_to(&mut self, others: &Self) {
        self.0.retain(|own| !others.sets(key_of(own)));
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|assignment| key_of(assignment) != key);
    }

    pub fn sets(&self, key: &str) -> bool {
        self.0.iter().any(|assignment| key_of(assignment) == key)
    }

    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

/// The override that turns plan mode on or off.
pub fn plan_override(is_on: bool) -> String {
    format!("plan={is_on}")
}

impl From<Vec<String>> for Overrides {
    fn from(assignments: Vec<String>) -> Self {
        Self(assignments)
    }
}

/// The override that sets `key` to a string, whatever the string looks like.
pub fn string_override(key: &str, value: &str) -> String {
    format!("{key}={}", Value::from(value))
}

pub(super) fn key_of(assignment: &str) -> &str {
    assignment.split('=').next().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_kept_once_however_it_is_spaced() {
        let mut overrides = Overrides::from(vec!["model = a".into(), "env.A=b=c".into()]);
        overrides.add(vec![string_override("model", "4")].into());
        assert_eq!(overrides.as_slice(), ["env.A=b=c", "model=\"4\""]);

        overrides.remove("env.A");
        assert!(overrides.sets("model") && !overrides.sets("env.A"));
    }
}
