//! Finding the tool that a call means, and using one without knowing its types.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::arguments;
use super::builtin;
use super::context::Context;
use super::schema;
use super::sessions::EscalationArguments;
use super::tool::{Answer, Situation, Tool, Trait};
use crate::protocol::event::{Event, Record};
use crate::protocol::model::ToolCall;
use crate::protocol::text;
use crate::protocol::tool::{Action, Fields, Heading, Reading};
use crate::provider::ToolSpec;
use crate::session::LocalFuture;

/// Of arguments that are shown as they were written.
const SHOWN_CHARS: usize = 200;

/// Any [`Tool`].
pub trait Registered: Sync {
    fn name(&self) -> &'static str;
    fn has(&self, wanted: Trait) -> bool;
    fn spec(&self, can_escalate: bool) -> ToolSpec;
    fn offer(&self, situation: &Situation) -> Option<ToolSpec>;
    fn read(&self, written: &str) -> Result<Reading>;
    fn touches(&self, fields: &Fields) -> Vec<PathBuf>;
    fn heading(&self, fields: &Fields) -> Result<Heading>;
    fn run<'a>(
        &self,
        fields: &'a Fields,
        context: &'a Context,
    ) -> LocalFuture<'a, Result<Box<dyn Answer>>>;
}

impl<T: Tool + Sync> Registered for T {
    fn name(&self) -> &'static str {
        T::NAME
    }

    fn has(&self, wanted: Trait) -> bool {
        T::TRAITS.contains(&wanted)
    }

    fn spec(&self, can_escalate: bool) -> ToolSpec {
        let mut parameters = Value::clone(&schema::of::<T::Arguments>());
        if self.has(Trait::Escalates) && !can_escalate {
            schema::remove_properties(&mut parameters, &schema::of::<EscalationArguments>());
        }
        ToolSpec {
            freeform: T::FREEFORM,
            ..ToolSpec::new(T::NAME, T::DESCRIPTION, parameters)
        }
    }

    fn offer(&self, situation: &Situation) -> Option<ToolSpec> {
        let can_escalate = situation.orchestrator.settings().can_escalate();
        T::offer(self.spec(can_escalate), situation)
    }

    fn touches(&self, fields: &Fields) -> Vec<PathBuf> {
        arguments::typed(fields, T::MAY_BE_EMPTY).map_or(Vec::new(), T::touches)
    }

    fn read(&self, written: &str) -> Result<Reading> {
        let mut fields = match (arguments::parse(written), T::FREEFORM) {
            (Err(_), Some(freeform)) if !written.trim_start().starts_with(['{', '[', '"']) => {
                Fields::from_iter([(freeform.parameter.to_owned(), written.into())])
            }
            (parsed, _) => parsed?,
        };
        arguments::use_documented_names(&mut fields, T::OTHER_NAMES);
        T::correct(fields)
    }

    fn heading(&self, fields: &Fields) -> Result<Heading> {
        Ok(T::heading(&arguments::typed(fields, T::MAY_BE_EMPTY)?))
    }

    fn run<'a>(
        &self,
        fields: &'a Fields,
        context: &'a Context,
    ) -> LocalFuture<'a, Result<Box<dyn Answer>>> {
        Box::pin(async {
            let arguments = arguments::typed(fields, T::MAY_BE_EMPTY)?;
            let answer = T::run(arguments, context).await?;
            Ok(Box::new(answer) as Box<dyn Answer>)
        })
    }
}

pub fn all() -> impl Iterator<Item = &'static dyn Registered> {
    builtin::ALL.iter().copied()
}

pub fn find(name: &str) -> Option<&'static dyn Registered> {
    all().find(|tool| tool.name() == name)
}

/// The tool and the arguments that a call comes to. Hooks and the transcript are given the same
/// reading as the tool, so no other spelling gets past them.
pub fn read(call: &ToolCall) -> Result<Reading> {
    let name = call.name.trim().trim_start_matches("functions.");
    match find(name) {
        Some(tool) => tool.read(&call.arguments),
        None => Ok(Reading::new(name, arguments::parse(&call.arguments)?)),
    }
}

/// What may be files or folders that a call works on. A relative one starts in the current folder.
pub fn touched(reading: &Reading) -> Vec<PathBuf> {
    find(&reading.tool).map_or(Vec::new(), |tool| tool.touches(&reading.fields))
}

/// Those that other agents can use.
pub fn terminal_specs(can_escalate: bool) -> Vec<ToolSpec> {
    let terminal = all().filter(|tool| tool.has(Trait::Terminal));
    terminal.map(|tool| tool.spec(can_escalate)).collect()
}

/// Whether it may run together with neighbours of which the same holds.
pub fn may_overlap(call: &ToolCall) -> bool {
    let tool = read(call).ok().and_then(|reading| find(&reading.tool));
    tool.is_some_and(|tool| tool.has(Trait::Reads) || tool.has(Trait::Delegates))
}

/// Gives the call its heading.
pub fn describe(call: &mut ToolCall) {
    let as_written = |name: &str| {
        let arguments = text::one_line(&call.arguments, SHOWN_CHARS);
        Heading::new(Action::Other, name, arguments)
    };
    let Ok(reading) = read(call) else {
        call.heading = Some(as_written(&call.name));
        return;
    };

    let own = find(&reading.tool).and_then(|tool| tool.heading(&reading.fields).ok());
    let mut heading = own.unwrap_or_else(|| as_written(&reading.tool));
    let written = serde_json::from_str::<Fields>(&call.arguments);
    if reading.tool != call.name || !written.is_ok_and(|written| written == reading.fields) {
        heading.taken_as = Some(reading);
    }
    call.heading = Some(heading);
}

/// Gives headings to the calls of an event that an earlier release recorded without them.
pub fn describe_old(record: &mut Record) {
    let Event::Assistant(reply) = &mut record.event else {
        return;
    };
    for call in &mut reply.calls {
        if call.heading.is_none() {
            describe(call);
        }
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(arguments: &str) {
    for tool in all() {
        let mut call = ToolCall {
            id: crate::protocol::CallId("call".to_owned()),
            name: tool.name().to_owned(),
            arguments: arguments.to_owned(),
            heading: None,
        };
        describe(&mut call);
        let _ = read(&call).map(|reading| touched(&reading));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::protocol::{CallId, SessionId};

    fn call(name: &str, arguments: &str) -> ToolCall {
        ToolCall::new(CallId("c".to_owned()), name, arguments)
    }

    fn heading(name: &str, arguments: &str) -> Heading {
        let mut call = call(name, arguments);
        describe(&mut call);
        call.heading.unwrap()
    }

    #[test]
    fn each_spelling_of_a_call_gets_the_same_heading() {
        let session = SessionId(7);
        let run = (Action::Run, "Run", "ls -l");
        let cases = [
            ("exec_command", r#"{"cmd": "ls -l"}"#, run),
            (
                "functions.exec_command",
                r#"{"command": ["ls", "-l"]}"#,
                run,
            ),
            ("exec_command", r#""{\"cmd\": \"ls -l\"}""#, run),
            ("exec_command", r#"{"cmd": ["bash", "-lc", "ls -l"]}"#, run),
            (
                "write_stdin",
                r#"{"session": "7", "chars": "", "from_line": 0}"#,
                (Action::Wait { session }, "Wait", ""),
            ),
            (
                "write_stdin",
                r#"{"session_id": 7, "input": "y\\n"}"#,
                (Action::Use { session }, "Type", "y⏎"),
            ),
            ("write_stdin", "", (Action::Other, "List sessions", "")),
            (
                "read_file",
                r#"{"file_path": "a"}"#,
                (Action::Read, "Read", "a"),
            ),
            (
                "apply_patch",
                "*** Begin Patch",
                (Action::Edit, "Patch", ""),
            ),
            ("read_file", "{", (Action::Other, "read_file", "{")),
            ("mcp__a__b", "{}", (Action::Other, "mcp__a__b", "{}")),
        ];
        for (name, arguments, expected) in cases {
            let found = heading(name, arguments);
            let found = (found.action, &*found.verb, &*found.subject);
            assert_eq!(found, expected, "{name} {arguments}");
        }
    }

    #[test]
    fn arguments_are_stored_again_only_where_they_were_corrected() {
        assert_eq!(heading("read_file", r#"{"path": "a"}"#).taken_as, None);
        let corrected = heading("read_file", r#"{"file": "a"}"#).taken_as.unwrap();
        assert_eq!(Value::Object(corrected.fields), json!({"path": "a"}));
    }

    #[test]
    fn a_patch_in_a_command_is_read_as_a_patch() {
        let patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch";
        let arguments = json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")});
        let reading = read(&call("exec_command", &arguments.to_string())).unwrap();
        assert_eq!(reading.tool, "apply_patch");
    }

    /// The schemas start each request. A change costs every conversation its cached prefix.
    #[test]
    fn the_schemas_are_those_that_models_know() {
        let lines: Vec<String> = all()
            .map(|tool| serde_json::to_string(&tool.spec(true)).unwrap())
            .collect();
        insta::assert_snapshot!(lines.join("\n"));

        let confined = find("exec_command").unwrap().spec(false).parameters;
        assert!(confined["properties"].get("cmd").is_some());
        assert!(confined["properties"].get("justification").is_none());
    }
}
