//! One request to the model, made to fit its context and to suit its server.

use anyhow::{Result, anyhow, bail};

use super::compaction::Keep;
use super::history::Items;
use super::model::ActiveModel;
use super::preamble::Preamble;
use super::repair::Repairs;
use super::streaming::Attempt;
use super::terms::Stop;
use super::worker::Worker;
use crate::protocol::event::{Cause, Event, Level};
use crate::protocol::host::Live;
use crate::protocol::model::Reply;
use crate::protocol::text;
use crate::provider::{Completion, Ending, Failure, Model, Prompt, ToolSpec};
use crate::tools;

/// The rest is room for the reply.
pub const TIGHT_SHARE: f64 = 0.85;

/// What the work goes on from.
pub enum Step {
    Replied(Box<Reply>),
    /// It was cut off before it came to anything, and the model has been told so.
    CutOff,
}

pub struct Request<'a> {
    pub model: &'a Model,
    pub preamble: Preamble,
    pub items: Items,
    pub bytes: usize,
}

impl Worker<'_> {
    /// The reply is recorded before it is returned.
    pub(super) async fn ask_model(&self, model: &ActiveModel) -> Result<Step> {
        let mut repairs = Repairs::default();
        let mut ways_to_shrink = [Keep::Recent, Keep::Nothing].into_iter();

        let mut request = self.prepare(model, &repairs).await?;
        if self.make_room(model, &request).await? {
            request = self.prepare(model, &repairs).await?;
        }
        loop {
            let Attempt { result, partial } = self.send(model, &request).await?;
            match result {
                Ok(completion) => {
                    self.learn_from(model, &request, &completion, repairs);
                    return self.take_in(completion, &request.preamble.tools);
                }
                Err(Failure::Rejected(rejection)) if repairs.guess(&rejection, &request) => {}
                Err(Failure::Overflow(refusal)) => {
                    if !repairs.guess_at_size(&refusal, &request.items) {
                        self.shrink(model, &request, &refusal, &mut ways_to_shrink)
                            .await?;
                    }
                }
                Err(Failure::Declined(why)) => return self.take_in(declined(partial, why), &[]),
                Err(failure) => {
                    if self.keep_partial(partial) {
                        self.note("Your reply broke off there, by a fault of the server.");
                    }
                    bail!(failure)
                }
            }
            self.show(Live::Restarted);
            request = self.prepare(model, &repairs).await?;
        }
    }

    pub(super) async fn prepare<'m>(
        &self,
        active: &'m ActiveModel,
        repairs: &Repairs,
    ) -> Result<Request<'m>> {
        let both = async { tokio::try_join!(self.shared.learn(active), self.preamble(active)) };
        let (model, mut preamble) = self.unless_interrupted(both).await??;

        let lessons = self.shared.memory().lessons();
        let stored = lessons.left_out(&model.origin, self.history.agent());
        let omissions = repairs.omissions(stored, model);
        preamble
            .tools
            .retain(|tool| !omissions.has_tool(&tool.name));
        let items = self.history.items(&omissions);
        Ok(Request {
            bytes: preamble.bytes() + items.bytes(),
            model,
            preamble,
            items,
        })
    }

    /// Tells whether the history has changed.
    async fn make_room(&self, model: &ActiveModel, request: &Request<'_>) -> Result<bool> {
        if request.bytes <= model.window().bytes(TIGHT_SHARE) {
            return Ok(false);
        }
        Ok(self.trim(model, request) || self.compact(model, Keep::Recent).await?)
    }

    /// For a request that the server found too large.
    async fn shrink(
        &self,
        model: &ActiveModel,
        request: &Request<'_>,
        refusal: &str,
        ways: &mut impl Iterator<Item = Keep>,
    ) -> Result<()> {
        let window = model.window();
        let earlier_limit = window.learn_limit(refusal, request.bytes);
        for keep in ways {
            if self.compact(model, keep).await? {
                return Ok(());
            }
        }

        window.restore_limit(earlier_limit);
        bail!(
            "the request does not fit the model's context even with nothing left to compact \
             (about {} tokens of instructions and tools, and {} of messages). Shorten AGENTS.md \
             or the message, or give the server a larger context. {}",
            window.tokens_in(request.preamble.bytes()),
            window.tokens_in(request.items.bytes()),
            text::capitalized(refusal)
        )
    }

    async fn send(&self, model: &ActiveModel, request: &Request<'_>) -> Result<Attempt> {
        if request.items.lacks_images() && request.model.facts.vision == Some(false) {
            let name = &request.model.name;
            let warning = format!("{name} can't see images, so it is not sent them.");
            self.shared
                .orchestrator()
                .notices()
                .say_once(Level::Warning, warning);
        }

        let answer_schema = self.shared.terms().enforced_schema().cloned();
        let prompt = Prompt {
            system: &request.preamble.system_prompt(),
            tools: &request.preamble.tools,
            items: &request.items,
            cache_key: &self.shared.journal().conversation().0,
            answer_schema: answer_schema.as_ref().filter(|_| self.is_main()),
        };
        self.stream(model, &prompt).await
    }

    fn learn_from(
        &self,
        model: &ActiveModel,
        request: &Request,
        completion: &Completion,
        repairs: Repairs,
    ) {
        repairs.keep(self.shared.journal(), self.history.agent(), request.model);

        let has_images = request.items.has_images();
        if let Some(usage) = completion.usage
            && let Some(warning) = model.window().learn_count(usage, request.bytes, has_images)
        {
            self.warn(warning);
        }
    }

    fn take_in(&self, completion: Completion, offered: &[ToolSpec]) -> Result<Step> {
        let mut reply = completion.reply;
        let had_calls = !reply.calls.is_empty();
        // Even a call that looks whole may be the first of several that only make sense together.
        if completion.ending != Ending::Complete {
            reply.calls.clear();
        }
        reply.refused = matches!(completion.ending, Ending::Refused(_));
        for call in &mut reply.calls {
            tools::describe(call);
        }

        self.shared.journal().together(|| {
            for query in &reply.searches {
                let news = format!("Searched the web: {}", text::one_line(query, 200));
                self.shared.journal().notice(Level::Info, news);
            }
            self.record(Event::Assistant(reply.clone()));
            if let Some(usage) = completion.usage.filter(|usage| usage.input_tokens > 0) {
                self.record(Event::Usage(usage));
            }
        });

        let unrun = if had_calls {
            ", so none of its calls was run"
        } else {
            ""
        };
        let is_empty = reply.text.trim().is_empty();
        match completion.ending {
            Ending::Refused(why) => return Err(refusal(&why, unrun)),
            Ending::CutOff(why) => {
                let why = text::one_line(&why, 60);
                self.warn(format!("The server cut the reply short ({why}){unrun}."));
                if had_calls || is_empty {
                    self.note(format!(
                        "Your last reply was cut off at its limit ({why}), and no call in it \
                         was run. Go on in smaller steps."
                    ));
                    return Ok(Step::CutOff);
                }
            }
            Ending::Paused => {
                self.note("The server paused your searches there. Go on.");
                return Ok(Step::CutOff);
            }
            Ending::Complete if had_calls => {}
            Ending::Complete if looks_like_a_call(&reply.text, offered) => self.warn(
                "The model wrote a tool call as text, so nothing was run. \
                 Check that the server has tool calling turned on for it.",
            ),
            Ending::Complete if is_empty => self.warn("The model's reply was empty."),
            Ending::Complete => {}
        }
        Ok(Step::Replied(Box::new(reply)))
    }
}

/// A request that the server's filter stopped counts as a reply that refuses.
fn declined(text: String, why: String) -> Completion {
    Completion {
        reply: Reply {
            text,
            ..Reply::default()
        },
        usage: None,
        ending: Ending::Refused(why),
    }
}

fn refusal(why: &str, unrun: &str) -> anyhow::Error {
    let why = match why {
        "refusal" => String::new(),
        why => format!(" ({})", text::one_line(why, 400)),
    };
    let why = format!("the model refused{why}{unrun}");
    anyhow!(Stop::new(Cause::Refusal, why))
}

fn looks_like_a_call(text: &str, offered: &[ToolSpec]) -> bool {
    let is_named = |tool: &ToolSpec| text.contains(&format!("\"{}\"", tool.name));
    text.contains("\"arguments\"") && offered.iter().any(is_named)
}
