//! One request to the model, made to fit its context.

use anyhow::{Context, Result, bail};

use super::compaction::Keep;
use super::history::{self, History};
use super::{Agent, Brain, Worker, instructions};
use crate::protocol::event::{Event, Level, Live};
use crate::protocol::model::{Reply, Usage};
use crate::protocol::text;
use crate::provider::{Completion, Failure, Item, Progress, Prompt};

pub const USUAL_BYTES_PER_TOKEN: f64 = 3.6;
/// The rest is room for the reply.
const COMPACT_AT: f64 = 0.85;
const MIN_CONTEXT_WINDOW: u64 = 1000;
/// No real text has this many, so a count that implies it is of a prompt that was cut.
const IMPOSSIBLE_BYTES_PER_TOKEN: f64 = 7.0;
const MIN_SUSPECT_BYTES: usize = 12_000;

impl Brain {
    pub fn tokens(&self, bytes: usize) -> u64 {
        (bytes as f64 / self.bytes_per_token.get()) as u64
    }

    /// The bytes that fill `share` of the context.
    pub fn bytes(&self, share: f64) -> usize {
        (self.context_window.get() as f64 * share * self.bytes_per_token.get()) as usize
    }

    /// Servers name their limit in the refusal, beside the larger size of the request. A much smaller
    /// number is something else, such as the room for the reply.
    pub fn learn_limit(&self, refusal: &str, refused_bytes: usize) {
        let numbers = refusal.replace(',', "");
        let named = numbers
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .filter(|number| *number >= MIN_CONTEXT_WINDOW.max(self.tokens(refused_bytes) / 3))
            .min();
        let below_refused = self.tokens(refused_bytes) * 9 / 10;
        self.context_window.set(
            named
                .unwrap_or(u64::MAX)
                .min(below_refused)
                .min(self.context_window.get())
                .max(MIN_CONTEXT_WINDOW),
        );
    }
}

impl Agent {
    /// The reply is recorded before it is returned.
    pub(super) async fn ask_model(&self, brain: &Brain, worker: &Worker<'_>) -> Result<Reply> {
        let fixed = async {
            anyhow::Ok((
                brain.system.get_or_try_init(|| instructions::system_prompt(&self.orchestrator)).await?,
                worker.tools.specs(worker.id.is_none()).await,
            ))
        };
        let (system, tools) =
            worker.cancel.run_until_cancelled(fixed).await.context("the person interrupted the turn")??;
        let fixed_bytes = system.len() + serde_json::to_string(&tools)?.len();
        let mut recoveries = [Keep::Recent, Keep::Nothing].into_iter();
        let mut may_compact = true;
        loop {
            let history = History::of(&self.journal.records(), worker.id);
            let bytes = fixed_bytes + history.items.iter().map(history::bytes).sum::<usize>();
            if std::mem::take(&mut may_compact)
                && bytes > brain.bytes(COMPACT_AT)
                && self.compact(brain, worker, Keep::Recent).await?
            {
                continue;
            }
            let prompt = Prompt {
                system,
                tools: &tools,
                items: &history.items,
                cache_key: &self.journal.conversation.0,
            };
            let refusal = match self.stream(brain, &prompt, worker).await? {
                Ok(completion) => return Ok(self.take_in(brain, worker, completion, bytes, &prompt)),
                Err(Failure::Overflow(refusal)) => refusal,
                Err(failure) => bail!(failure),
            };
            let window = brain.context_window.get();
            brain.learn_limit(&refusal, bytes);
            let mut has_shrunk = false;
            while !has_shrunk && let Some(keep) = recoveries.next() {
                has_shrunk = self.compact(brain, worker, keep).await?;
            }
            if !has_shrunk {
                brain.context_window.set(window);
                let sizes = format!(
                    "about {} tokens of instructions and tools, and {} of messages",
                    brain.tokens(fixed_bytes),
                    brain.tokens(bytes - fixed_bytes)
                );
                bail!(
                    "the request does not fit the model's context even with nothing left to compact ({sizes}). Shorten AGENTS.md or the message, or give the server a larger context. {}",
                    text::capitalized(&refusal)
                );
            }
        }
    }

    /// Fails only on an interrupt, and then keeps the text that had arrived.
    async fn stream(
        &self,
        brain: &Brain,
        prompt: &Prompt<'_>,
        worker: &Worker<'_>,
    ) -> Result<Result<Completion, Failure>> {
        let mut partial = String::new();
        let live = |live| {
            if worker.id.is_none() {
                self.journal.live(live);
            }
        };
        let mut progress = |progress: Progress| match progress {
            Progress::Text(text) => {
                partial += text;
                live(Live::TextDelta { text: text.to_owned() });
            }
            Progress::Reasoning(text) => live(Live::ReasoningDelta { text: text.to_owned() }),
            Progress::Retrying(why) => {
                partial.clear();
                live(Live::Restarted);
                self.journal.notice(Level::Warning, text::capitalized(&why));
            }
        };
        let finished =
            worker.cancel.run_until_cancelled(brain.provider.complete(prompt, &mut progress)).await;
        if finished.is_none() && !partial.trim().is_empty() {
            self.journal.record(worker.id, Event::Assistant(Reply { text: partial, ..Reply::default() }));
        }
        finished.context("the person interrupted the turn")
    }

    fn take_in(
        &self,
        brain: &Brain,
        worker: &Worker,
        Completion { reply, usage, cut_short }: Completion,
        bytes: usize,
        prompt: &Prompt,
    ) -> Reply {
        self.journal.record(worker.id, Event::Assistant(reply.clone()));
        if let Some(usage) = usage.filter(|usage| usage.input_tokens > 0) {
            self.journal.record(worker.id, Event::Usage(usage));
            self.check_count(brain, usage, bytes, prompt.items);
        }
        let looks_like_call = || {
            prompt.tools.iter().any(|spec| reply.text.contains(&format!("\"{}\"", spec.name)))
                && reply.text.contains("\"arguments\"")
        };
        if let Some(reason) = cut_short {
            self.journal.notice(
                Level::Warning,
                format!("The server cut the reply short ({}).", text::one_line(&reason, 60)),
            );
        } else if reply.calls.is_empty() && looks_like_call() {
            self.journal.notice(Level::Warning, "The model wrote a tool call as text, so nothing was run. Check that the server has tool calling turned on for it.");
        } else if reply.calls.is_empty() && reply.text.trim().is_empty() {
            self.journal.notice(Level::Warning, "The model's reply was empty.");
        }
        reply
    }

    fn check_count(&self, brain: &Brain, usage: Usage, bytes: usize, items: &[Item]) {
        let ratio = bytes as f64 / usage.input_tokens as f64;
        let has_images =
            || items.iter().any(|item| matches!(item, Item::Result(result) if result.image.is_some()));
        if ratio < IMPOSSIBLE_BYTES_PER_TOKEN {
            brain.bytes_per_token.set(ratio.max(1.0));
        } else if bytes > MIN_SUSPECT_BYTES && !has_images() && !brain.has_warned_of_truncation.replace(true)
        {
            let text = format!(
                "About {} tokens were sent and the server counted {}, so it has probably cut the prompt. Raise its context length \
                 (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size; LM Studio: Context Length), or set context_window to match.",
                brain.tokens(bytes),
                usage.input_tokens
            );
            self.journal.notice(Level::Warning, text);
        }
    }
}
