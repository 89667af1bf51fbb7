use anyhow::{Context as _, Result, ensure};
use rustix::process::Signal;
use serde_json::json;

use super::{Arguments, Context, Toolbox};
use crate::orchestrator::Interaction;
use crate::protocol::SessionId;
use crate::provider::ToolSpec;
use crate::session::{Lookup, Yield};

pub fn spec() -> ToolSpec {
    let parameters = json!({"type": "object", "properties": {
        "session_id": {"type": "integer", "description": "Omit to list the sessions."},
        "chars": {"type": "string", "description": "Keys: \\n is Enter, \\u001b Esc, \\u0003 Ctrl+C, \\u001b[B Down. Empty only waits."},
        "yield_time_ms": {"type": "integer"},
        "wait_for": {"type": "string"},
        "max_output_tokens": {"type": "integer"},
        "signal": {"type": "string", "description": "Such as INT. TERM ends the whole session."},
        "close_stdin": {"type": "boolean"},
        "from_line": {"type": "integer", "description": "Read earlier output from this line, also after exit."},
        "search": {"type": "string", "description": "Regex; list the lines of earlier output that match."},
    }});
    ToolSpec::new(
        "write_stdin",
        "Types into a session, or waits on it, and returns its new output. Waits and defaults are as for exec_command.",
        parameters,
    )
}

/// `chars` as they will be typed.
pub fn normalize(mut arguments: Arguments) -> Result<Arguments> {
    if let Some(chars) = arguments.text("chars")? {
        arguments
            .0
            .insert("chars".to_owned(), unescaped(chars).into());
    }
    Ok(arguments)
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<String> {
    let chars = arguments.text("chars")?.unwrap_or_default();
    let signal = arguments
        .text("signal")?
        .map(|name| signal(&name))
        .transpose()?;
    let Some(id) = arguments.number("session_id")? else {
        ensure!(
            chars.is_empty() && signal.is_none(),
            "session_id is missing. {}",
            tools.orchestrator.list_sessions()
        );
        return Ok(tools.orchestrator.list_sessions());
    };
    let pattern = arguments.wait_for()?;
    let interaction = Interaction {
        session: SessionId(id.try_into().context("session_id is too large")?),
        chars,
        signal,
        close_stdin: arguments.flag("close_stdin")? == Some(true),
        lookup: lookup(arguments)?,
        limit: Yield::resolve(arguments.number("yield_time_ms")?, pattern.as_ref()),
        pattern,
        budget: context.budget(arguments)?,
    };
    tools
        .orchestrator
        .interact(interaction, &context.call)
        .await
}

fn lookup(arguments: &Arguments) -> Result<Option<Lookup>> {
    let from_line = arguments.number("from_line")?.filter(|line| *line > 0);
    let search = arguments.pattern("search")?;
    Ok((from_line.is_some() || search.is_some()).then(|| Lookup {
        first_line: from_line.unwrap_or(1),
        search,
    }))
}

fn signal(name: &str) -> Result<Signal> {
    let upper = name.trim().to_uppercase();
    let is_named = |number: &i32| {
        signal_hook::low_level::signal_name(*number)
            .is_some_and(|known| known[3..] == *upper.trim_start_matches("SIG"))
    };
    let number = upper.parse().ok().or_else(|| (1..32).find(is_named));
    number
        .and_then(Signal::from_named_raw)
        .with_context(|| format!("{name:?} is not a signal; try INT, TERM or KILL"))
}

/// Some models escape twice. That shows as no real control character, and a spelled one at an end.
fn unescaped(chars: String) -> String {
    const SPELLINGS: [(&str, &str); 8] = [
        ("\\u0003", "\x03"),
        ("\\x03", "\x03"),
        ("\\u0004", "\x04"),
        ("\\x04", "\x04"),
        ("\\u001b", "\x1b"),
        ("\\x1b", "\x1b"),
        ("\\n", "\n"),
        ("\\r", "\r"),
    ];
    let is_spelled = SPELLINGS
        .iter()
        .any(|(spelled, _)| chars.ends_with(spelled) || chars.starts_with(spelled));
    if !is_spelled || chars.contains(char::is_control) {
        return chars;
    }
    SPELLINGS.iter().fold(chars, |chars, (spelled, meant)| {
        chars.replace(spelled, meant)
    })
}
