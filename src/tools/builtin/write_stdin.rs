use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::orchestrator::Interaction;
use crate::os::signal::Signal;
use crate::protocol::tool::{Action, Fields, Heading, Reading};
use crate::protocol::{SessionId, text};
use crate::session::{Lookup, Yield};
use crate::tools::context::Context;
use crate::tools::sessions;
use crate::tools::tool::{Answer, Tool, Trait};

/// How a model that escapes twice spells a key, and the key.
const SPELLED_KEYS: [(&str, &str); 8] = [
    ("\\u0003", "\x03"),
    ("\\x03", "\x03"),
    ("\\u0004", "\x04"),
    ("\\x04", "\x04"),
    ("\\u001b", "\x1b"),
    ("\\x1b", "\x1b"),
    ("\\n", "\n"),
    ("\\r", "\r"),
];

pub struct WriteStdin;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Omit to list the sessions.
    session_id: Option<u32>,
    /// Keys: \n is Enter, \u001b Esc, \u0003 Ctrl+C, \u001b[B Down. Empty only waits.
    chars: Option<String>,
    yield_time_ms: Option<u64>,
    wait_for: Option<String>,
    max_output_tokens: Option<u64>,
    /// Such as INT. TERM ends the whole session.
    signal: Option<String>,
    close_stdin: Option<bool>,
    /// Read earlier output from this line, also after exit.
    from_line: Option<u64>,
    /// Regex; list the lines of earlier output that match.
    search: Option<String>,
}

impl Tool for WriteStdin {
    const NAME: &str = "write_stdin";
    const DESCRIPTION: &str = "Types into a session, or waits on it, and returns its new \
        output. Waits and defaults are as for exec_command.";
    const TRAITS: &[Trait] = &[Trait::Terminal];
    const OTHER_NAMES: &[(&str, &[&str])] = &[
        ("chars", &["input", "text"]),
        ("session_id", &["session", "id"]),
    ];

    type Arguments = Arguments;
    type Answer = Box<dyn Answer>;

    /// `chars` become the keys that will be typed.
    fn correct(mut fields: Fields) -> Result<Reading> {
        if let Some(chars) = fields.get_mut("chars") {
            match chars {
                Value::String(keys) => *keys = unescaped(keys),
                Value::Number(_) | Value::Bool(_) => *chars = chars.to_string().into(),
                _ => {}
            }
        }
        Ok(Reading::new(Self::NAME, fields))
    }

    fn heading(arguments: &Arguments) -> Heading {
        let Some(session) = arguments.session_id.map(SessionId) else {
            return Heading::new(Action::Other, "List sessions", "");
        };
        let using = Action::Use { session };
        let wait_for = arguments.wait_for.as_deref().unwrap_or_default();

        if let Some(chars) = &arguments.chars {
            Heading::new(using, "Type", text::visible(chars).replace('\n', "⏎"))
        } else if let Some(signal) = &arguments.signal {
            Heading::new(using, "Signal", signal)
        } else if let Some(search) = &arguments.search {
            Heading::new(using, "Search output", search)
        } else if arguments.first_line().is_some() {
            Heading::new(using, "Read output", wait_for)
        } else {
            Heading::new(Action::Wait { session }, "Wait", wait_for)
        }
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Box<dyn Answer>> {
        let orchestrator = context.orchestrator();
        let signal = arguments.signal()?;
        let Some(session) = arguments.session_id.map(SessionId) else {
            let list = orchestrator.sessions().describe();
            let has_input = arguments.chars.is_some() || signal.is_some();
            ensure!(!has_input, "session_id is missing. {list}");
            return Ok(Box::new(list));
        };

        let pattern = sessions::wait_for(arguments.wait_for.as_deref())?;
        let interaction = Interaction {
            session,
            signal,
            close_stdin: arguments.close_stdin == Some(true),
            lookup: arguments.lookup()?,
            limit: Yield::resolve(arguments.yield_time_ms, pattern.as_ref()),
            pattern,
            budget: context.budget(arguments.max_output_tokens),
            chars: arguments.chars.unwrap_or_default(),
        };
        let input = orchestrator.input();
        Ok(Box::new(input.interact(interaction, context.call()).await?))
    }
}

impl Arguments {
    fn signal(&self) -> Result<Option<Signal>> {
        let parse = |name| {
            Signal::parse(name)
                .with_context(|| format!("{name:?} is not a signal; try INT, TERM or KILL"))
        };
        self.signal.as_deref().map(parse).transpose()
    }

    /// Models that fill in every argument give 0 for none.
    fn first_line(&self) -> Option<u64> {
        self.from_line.filter(|line| *line > 0)
    }

    fn lookup(&self) -> Result<Option<Lookup>> {
        let search = sessions::pattern("search", self.search.as_deref())?;
        if search.is_none() && self.first_line().is_none() {
            return Ok(None);
        }
        let first_line = self.first_line().unwrap_or(1);
        Ok(Some(Lookup { first_line, search }))
    }
}

/// Escaping twice shows as no real control character, and a spelled one at an end.
fn unescaped(chars: &str) -> String {
    let is_at_an_end = |spelled| chars.starts_with(spelled) || chars.ends_with(spelled);
    let is_spelled = SPELLED_KEYS
        .iter()
        .any(|(spelled, _)| is_at_an_end(spelled));

    let mut keys = chars.to_owned();
    if is_spelled && !chars.contains(char::is_control) {
        for (spelled, key) in SPELLED_KEYS {
            keys = keys.replace(spelled, key);
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::unescaped;

    #[test]
    fn only_keys_that_were_escaped_twice_are_unescaped() {
        assert_eq!(unescaped("ls\\n"), "ls\n");
        assert_eq!(unescaped("\\u001b:q\\r"), "\x1b:q\r");
        assert_eq!(unescaped("print('a\\nb')"), "print('a\\nb')");
        assert_eq!(unescaped("\\n\n"), "\\n\n");
    }
}
