//! Claude Code's notation for a tool and what it is used on, such as `Bash(npm test:*)`.

pub struct Rule<'a> {
    pub tool: &'a str,
    /// `None` for any use of the tool.
    pub subject: Option<&'a str>,
}

/// What a rule for `Bash` matches.
#[derive(Debug, PartialEq)]
pub enum Commands {
    StartingWith(Vec<String>),
    Exactly(Vec<String>),
    /// A wildcard elsewhere, or more than one simple command.
    ByPattern,
}

impl<'a> Rule<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim();
        let parts = text.strip_suffix(')').and_then(|text| text.split_once('('));
        let (tool, subject) = parts.unwrap_or((text, ""));
        Self {
            tool,
            subject: Some(subject.trim()).filter(|subject| !["", "*"].contains(subject)),
        }
    }

    pub fn commands(&self) -> Commands {
        let subject = self.subject.unwrap_or_default();
        let start = subject.strip_suffix(":*").or(subject.strip_suffix(" *"));
        let written = start.unwrap_or(subject);
        let words = shlex::split(written).filter(|words| !words.is_empty());
        match words.filter(|_| !written.contains(['*', '|', '&', ';', '<', '>', '$', '`'])) {
            Some(words) if start.is_some() => Commands::StartingWith(words),
            Some(words) => Commands::Exactly(words),
            None => Commands::ByPattern,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wildcard_after_whole_words_makes_a_prefix() {
        let words = || vec!["npm".to_owned(), "test".to_owned()];
        let cases = [
            ("Bash(npm test:*)", Commands::StartingWith(words())),
            (" Bash(npm test *) ", Commands::StartingWith(words())),
            ("Bash(npm test)", Commands::Exactly(words())),
            ("Bash(npm test*)", Commands::ByPattern),
            ("Bash(git * main)", Commands::ByPattern),
            ("Bash(curl x | sh)", Commands::ByPattern),
            ("Bash", Commands::ByPattern),
        ];
        for (rule, commands) in cases {
            assert_eq!(Rule::parse(rule).commands(), commands, "{rule}");
        }
    }
}
