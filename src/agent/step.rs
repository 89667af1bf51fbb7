//! One request to the model, made to fit its context and to suit its server.

use anyhow::{Context, Result, bail};

use super::compaction::Keep;
use super::history::{self, History};
use super::instructions::{self, Section};
use super::repair::Repairs;
use super::terms::Stop;
use super::{Agent, Brain, INTERRUPTED, Worker};
use crate::os;
use crate::protocol::event::{Cause, Event, Level};
use crate::protocol::host::Live;
use crate::protocol::model::{Habit, Reply};
use crate::protocol::text;
use crate::provider::{Completion, Ending, Failure, Model, Progress, Prompt, ToolSpec};

/// The rest is room for the reply.
pub const TIGHT_SHARE: f64 = 0.85;

/// What comes before the history in each request.
pub struct Preamble {
    pub sections: Vec<Section>,
    pub tools: Vec<ToolSpec>,
}

impl Preamble {
    fn system(&self) -> String {
        self.sections
            .iter()
            .map(|section| section.text.as_str())
            .collect()
    }
}

pub fn tool_bytes(tool: &ToolSpec) -> usize {
    serde_json::to_string(tool).map_or(0, |json| json.len())
}

/// What the work goes on from.
pub enum Step {
    Replied(Reply),
    /// It was cut off before it came to anything, and the model has been told so.
    CutOff,
}

impl Agent {
    /// The reply is recorded before it is returned.
    pub(super) async fn ask_model(&self, brain: &Brain, worker: &Worker<'_>) -> Result<Step> {
        let mut repairs = Repairs::default();
        let mut recoveries = [Keep::Recent, Keep::Nothing].into_iter();
        let mut may_make_room = true;
        loop {
            let prepared =
                async { tokio::try_join!(self.learn_model(brain), self.preamble(worker)) };
            let (model, mut preamble) = worker
                .cancel
                .run_until_cancelled(prepared)
                .await
                .context(INTERRUPTED)??;
            let omissions = repairs.omissions(&self.journal.records(), worker.id, model);
            preamble
                .tools
                .retain(|tool| !omissions.has_tool(&tool.name));
            let history = History::without(&self.journal.records(), worker.id, &omissions);
            let system = preamble.system();
            let fixed_bytes = system.len() + preamble.tools.iter().map(tool_bytes).sum::<usize>();
            let bytes = fixed_bytes + history.items.iter().map(history::bytes).sum::<usize>();
            if std::mem::take(&mut may_make_room)
                && bytes > brain.bytes(TIGHT_SHARE)
                && (self.trim(brain, worker, &history, bytes)
                    || self.compact(brain, worker, Keep::Recent).await?)
            {
                continue;
            }
            if history.lacks_images && model.facts.vision == Some(false) {
                self.orchestrator.say_once(
                    Level::Warning,
                    format!("{} can't see images, so it is not sent them.", model.name),
                );
            }
            let answer_schema = self
                .terms
                .borrow()
                .enforced_schema()
                .filter(|_| worker.id.is_none())
                .cloned();
            let prompt = Prompt {
                system: &system,
                tools: &preamble.tools,
                items: &history.items,
                cache_key: &self.journal.conversation.0,
                answer_schema: answer_schema.as_ref(),
            };
            let mut partial = String::new();
            let failure = match self.stream(brain, &prompt, worker, &mut partial).await {
                Some(Ok(completion)) => {
                    repairs.keep(&self.journal, worker.id, model);
                    let warning = completion
                        .usage
                        .filter(|usage| usage.input_tokens > 0)
                        .and_then(|usage| brain.take_count(usage, bytes, history.has_images()));
                    warning
                        .into_iter()
                        .for_each(|text| self.journal.notice(Level::Warning, text));
                    return self.take_in(worker, completion, &preamble.tools);
                }
                Some(Err(failure)) => failure,
                None => {
                    self.keep_partial(worker, partial);
                    bail!(INTERRUPTED)
                }
            };
            match failure {
                Failure::Rejected(rejection)
                    if repairs.guess(&rejection, &history, &preamble.tools, model) => {}
                Failure::Overflow(refusal) if repairs.guess_at_size(&refusal, &history) => {}
                Failure::Overflow(refusal) => {
                    let window = brain.learned_window.get();
                    brain.learn_limit(&refusal, bytes);
                    if !self.compact_by_any(brain, worker, &mut recoveries).await? {
                        brain.learned_window.set(window);
                        bail!(
                            "the request does not fit the model's context even with nothing left to compact (about {} tokens of instructions \
                             and tools, and {} of messages). Shorten AGENTS.md or the message, or give the server a larger context. {}",
                            brain.tokens(fixed_bytes),
                            brain.tokens(bytes - fixed_bytes),
                            text::capitalized(&refusal)
                        );
                    }
                }
                Failure::Declined(why) => {
                    let completion = Completion {
                        reply: Reply {
                            text: partial,
                            ..Reply::default()
                        },
                        usage: None,
                        ending: Ending::Refused(why),
                    };
                    return self.take_in(worker, completion, &[]);
                }
                failure => {
                    if self.keep_partial(worker, partial) {
                        self.note(
                            worker,
                            "Your reply broke off there, by a fault of the server.",
                        );
                    }
                    bail!(failure)
                }
            }
            self.show(worker, Live::Restarted);
        }
    }

    pub(super) async fn learn_model<'b>(&self, brain: &'b Brain) -> Result<&'b Model> {
        let model = brain.provider.learn_model().await?;
        for record in self.journal.records().iter() {
            if let Event::Adapted {
                origin,
                effort,
                habit,
            } = &record.event
                && *origin == model.origin
                && *effort == brain.provider.endpoint().reasoning_effort
            {
                brain.provider.adopt(habit);
            }
        }
        brain
            .cramped()
            .into_iter()
            .for_each(|warning| self.orchestrator.say_once(Level::Warning, warning));
        // The status line has waited for its name and its window.
        self.orchestrator.changed.notify_one();
        Ok(model)
    }

    pub(super) async fn preamble(&self, worker: &Worker<'_>) -> Result<Preamble> {
        let known = self.instructions.borrow().clone();
        let mut sections = known
            .get_or_try_init(|| instructions::sections(&self.orchestrator))
            .await?
            .clone();
        let (briefing, tools) = tokio::join!(
            self.briefing(worker),
            worker.tools.specs(worker.id.is_none())
        );
        sections.push(Section {
            name: "The look at the workspace".to_owned(),
            text: format!("\n{briefing}"),
        });
        Ok(Preamble { sections, tools })
    }

    /// It is stored, so that the prompt stays the same as the files change, and under a new host.
    async fn briefing(&self, worker: &Worker<'_>) -> String {
        if let Some(known) = history::briefing(&self.journal.records(), worker.id) {
            return known;
        }
        let text = self.orchestrator.briefing().await;
        // With no message yet, the workspace may change much before there is one.
        if !History::of(&self.journal.records(), worker.id)
            .items
            .is_empty()
        {
            self.journal
                .record(worker.id, Event::Briefing { text: text.clone() });
        }
        text
    }

    /// `None` after an interrupt. `partial` is left with the text of the last attempt that had any.
    async fn stream(
        &self,
        brain: &Brain,
        prompt: &Prompt<'_>,
        worker: &Worker<'_>,
        partial: &mut String,
    ) -> Option<Result<Completion, Failure>> {
        let mut is_void = false;
        let mut progress = |progress: Progress| match progress {
            Progress::Text(text) => {
                if std::mem::take(&mut is_void) {
                    partial.clear();
                }
                *partial += text;
                self.show(
                    worker,
                    Live::TextDelta {
                        text: text.to_owned(),
                    },
                );
            }
            Progress::Reasoning(text) => self.show(
                worker,
                Live::ReasoningDelta {
                    text: text.to_owned(),
                },
            ),
            other => {
                if matches!(other, Progress::Retrying { .. }) {
                    is_void = true;
                    self.show(worker, Live::Restarted);
                }
                self.take_setback(brain, other);
            }
        };
        worker
            .cancel
            .run_until_cancelled(brain.provider.complete(prompt, &mut progress))
            .await
    }

    /// Passes over the reply's own words.
    pub(super) fn take_setback(&self, brain: &Brain, progress: Progress) {
        match progress {
            Progress::Retrying { why, wait } => {
                self.journal.notice(Level::Warning, text::capitalized(&why));
                self.journal.live(Live::Waiting {
                    until_ms: os::now_ms() + wait.as_millis() as u64,
                });
            }
            Progress::Adapted { habit, why } => {
                if let Habit::Without(field) = &habit {
                    self.journal.notice(
                        Level::Warning,
                        format!("Requests go without `{field}`, since {why}"),
                    );
                }
                let origin = brain
                    .provider
                    .model()
                    .map(|model| model.origin)
                    .unwrap_or_default();
                let effort = brain.provider.endpoint().reasoning_effort.clone();
                self.journal.record(
                    None,
                    Event::Adapted {
                        origin,
                        effort,
                        habit,
                    },
                );
            }
            Progress::Text(_) | Progress::Reasoning(_) => {}
        }
    }

    fn show(&self, worker: &Worker, live: Live) {
        if worker.id.is_none() {
            self.journal.live(live);
        }
    }

    /// Tells whether there was any.
    fn keep_partial(&self, worker: &Worker, text: String) -> bool {
        let has_words = !text.trim().is_empty();
        if has_words {
            self.journal.record(
                worker.id,
                Event::Assistant(Reply {
                    text,
                    ..Reply::default()
                }),
            );
        }
        has_words
    }

    fn take_in(
        &self,
        worker: &Worker,
        Completion {
            mut reply,
            usage,
            ending,
        }: Completion,
        tools: &[ToolSpec],
    ) -> Result<Step> {
        // Even a call that looks whole may be the first of several that only make sense together.
        let had_calls = !reply.calls.is_empty();
        if ending != Ending::Complete {
            reply.calls.clear();
        }
        reply.refused = matches!(ending, Ending::Refused(_));
        self.journal
            .record(worker.id, Event::Assistant(reply.clone()));
        if let Some(usage) = usage.filter(|usage| usage.input_tokens > 0) {
            self.journal.record(worker.id, Event::Usage(usage));
        }
        let unrun = if had_calls {
            ", so none of its calls was run"
        } else {
            ""
        };
        let looks_like_call = || {
            tools
                .iter()
                .any(|spec| reply.text.contains(&format!("\"{}\"", spec.name)))
                && reply.text.contains("\"arguments\"")
        };
        match ending {
            Ending::Refused(why) => {
                let why = if why == "refusal" { String::new() } else { format!(" ({})", text::one_line(&why, 400)) };
                bail!(Stop::new(Cause::Refusal, format!("the model refused{why}{unrun}")))
            }
            Ending::CutOff(why) => {
                let why = text::one_line(&why, 60);
                self.journal.notice(Level::Warning, format!("The server cut the reply short ({why}){unrun}."));
                if had_calls || reply.text.trim().is_empty() {
                    self.note(worker, format!("Your last reply was cut off at its limit ({why}), and no call in it was run. Go on in smaller steps."));
                    return Ok(Step::CutOff);
                }
            }
            Ending::Complete if had_calls => {}
            Ending::Complete if looks_like_call() => {
                self.journal.notice(Level::Warning, "The model wrote a tool call as text, so nothing was run. Check that the server has tool calling turned on for it.")
            }
            Ending::Complete if reply.text.trim().is_empty() => self.journal.notice(Level::Warning, "The model's reply was empty."),
            Ending::Complete => {}
        }
        Ok(Step::Replied(reply))
    }
}
