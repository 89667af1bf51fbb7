//! The person's own commands, run around tool calls and at a turn's end. They are not sandboxed.

mod foreign;
mod process;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::config::{Hook, HookFormat};
use crate::orchestrator::{Call, Orchestrator, cards};
use crate::protocol::event::{Level, TurnOutcome};
use crate::protocol::model::ToolResult;
use crate::protocol::tool::{Fields, Outcome, Reading};

pub struct Hooks<'a> {
    orchestrator: &'a Orchestrator,
}

/// As a hook in perch's own format reads it.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Moment<'a> {
    BeforeTool {
        tool: &'a str,
        arguments: &'a Fields,
    },
    AfterTool {
        tool: &'a str,
        arguments: &'a Fields,
        result: &'a str,
        failed: bool,
    },
    TurnEnd {
        outcome: &'a TurnOutcome,
        answer: &'a str,
    },
}

/// What a hook has to say, each with its words.
#[derive(Debug, PartialEq)]
enum Word {
    Go(String),
    Ask(String),
    Stop(String),
    /// It failed, and by its format's rules that stops nothing.
    Fault(String),
}

impl<'a> Hooks<'a> {
    pub fn new(orchestrator: &'a Orchestrator) -> Self {
        Self { orchestrator }
    }

    /// A hook that can't be run to its end refuses the call, so a broken guard is no open door.
    pub(super) async fn before_tool(&self, reading: &Reading, call: &Call) -> Result<()> {
        const REFUSED: &str = "nothing was done: the person's hook refused this call";
        let moment = Moment::BeforeTool {
            tool: &reading.tool,
            arguments: &reading.fields,
        };
        for hook in &self.orchestrator.settings().config.hooks.before_tool {
            for word in self
                .run(hook, moment, &call.cancel)
                .await
                .context(REFUSED)?
            {
                match word {
                    Word::Go(_) => {}
                    Word::Ask(why) => self.ask(reading, why, call).await?,
                    Word::Stop(why) => bail!("{REFUSED}: {why}"),
                    Word::Fault(why) => self.warn("before_tool", &why),
                }
            }
        }
        Ok(())
    }

    async fn ask(&self, reading: &Reading, why: String, call: &Call) -> Result<()> {
        let arguments = serde_json::to_string_pretty(&reading.fields)?;
        let card = cards::for_hook(
            &reading.tool,
            &arguments,
            why,
            &self.orchestrator.workspace().label(),
        );
        self.orchestrator
            .approvals()
            .ask_person(card, call)
            .await
            .require()
    }

    /// Whether any may run after the call.
    pub(super) fn follow(&self, reading: &Reading) -> bool {
        let settings = self.orchestrator.settings();
        let mut hooks = settings.config.hooks.after_tool.iter();
        hooks.any(|hook| lists(hook, &reading.tool))
    }

    /// What a hook says goes to the model with the result.
    pub(super) async fn after_tool(&self, reading: &Reading, result: &mut ToolResult, call: &Call) {
        for hook in &self.orchestrator.settings().config.hooks.after_tool {
            if call.cancel.is_cancelled() {
                return;
            }
            let moment = Moment::AfterTool {
                tool: &reading.tool,
                arguments: &reading.fields,
                result: &result.text,
                failed: result.failed,
            };
            let words = self.run(hook, moment, &call.cancel).await;
            for word in words.unwrap_or_else(|error| vec![Word::Stop(format!("{error:#}"))]) {
                match word {
                    Word::Fault(why) => self.warn("after_tool", &why),
                    Word::Go(said) | Word::Ask(said) | Word::Stop(said) => append(result, &said),
                }
            }
        }
    }

    pub async fn turn_end(&self, outcome: &TurnOutcome, answer: &str) {
        let moment = Moment::TurnEnd { outcome, answer };
        for hook in &self.orchestrator.settings().config.hooks.turn_end {
            let words = self.run(hook, moment, &CancellationToken::new()).await;
            for word in words.unwrap_or_else(|error| vec![Word::Fault(format!("{error:#}"))]) {
                if let Word::Stop(why) | Word::Fault(why) = word {
                    self.warn("turn_end", &why);
                }
            }
        }
    }

    /// Not at all if the hook is for other tools, and for a patch perhaps once for each file.
    async fn run(
        &self,
        hook: &Hook,
        moment: Moment<'_>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Word>> {
        let mut words = Vec::new();
        for input in self.inputs(hook, moment).await? {
            let ran = process::run(self.orchestrator, hook, &input, cancel).await?;
            words.push(match hook.format {
                HookFormat::Perch if ran.status.success() => Word::Go(ran.stdout),
                HookFormat::Perch => Word::Stop(ran.words_or_status(&ran.stdout)),
                HookFormat::Claude | HookFormat::Codex => foreign::word(&ran),
            });
        }
        Ok(words)
    }

    async fn inputs(&self, hook: &Hook, moment: Moment<'_>) -> Result<Vec<Value>> {
        let tool = match moment {
            Moment::BeforeTool { tool, .. } | Moment::AfterTool { tool, .. } => Some(tool),
            Moment::TurnEnd { .. } => None,
        };
        if tool.is_some_and(|tool| !lists(hook, tool)) {
            return Ok(Vec::new());
        }
        if hook.format != HookFormat::Perch {
            return foreign::inputs(self.orchestrator, hook, moment).await;
        }

        let mut input = json!(moment);
        input["conversation"] = json!(self.orchestrator.journal().conversation());
        input["workspace"] = json!(self.orchestrator.workspace());
        let is_matched = tool.is_none_or(|tool| matches(hook, tool));
        Ok(Vec::from_iter(is_matched.then_some(input)))
    }

    fn warn(&self, event: &str, why: &str) {
        let warning = format!("Your {event} hook failed: {why}");
        self.orchestrator.journal().notice(Level::Warning, warning);
    }
}

fn lists(hook: &Hook, tool: &str) -> bool {
    let tools = hook.tools.as_ref();
    tools.is_none_or(|tools| tools.iter().any(|name| name == tool))
}

fn matches(hook: &Hook, name: &str) -> bool {
    let matcher = hook.matcher.as_ref();
    matcher.is_none_or(|matcher| matcher.0.is_match(name))
}

fn append(result: &mut ToolResult, said: &str) {
    if said.is_empty() {
        return;
    }
    let append = |text: &mut String| {
        *text = format!("{}\nThe person's hook said: {said}", text.trim_end());
    };
    append(&mut result.text);
    if let Some(Outcome::Failed { error }) = &mut result.outcome {
        append(error);
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(printed: &str) {
    foreign::word(&process::Ran {
        status: Default::default(),
        stdout: printed.to_owned(),
        stderr: String::new(),
        answer: serde_json::from_str(printed).ok(),
    });
}
