//! Asking for a reply until there is one: waiting when that may help, and doing as the server wants.

use std::time::Duration;

use serde_json::Value;

use super::failure::Wait;
use super::{
    Completion, Ending, Failure, Model, Progress, Prompt, Provider, Target, habits, replay,
};
use crate::config::Reasoning;
use crate::protocol::model::{Habit, Replay};
use crate::protocol::text::duration;

const DEFAULT_RETRIES: u32 = 4;
const FIRST_SHORT_WAIT: Duration = Duration::from_millis(500);
/// Tripled each time, so that four of them outlast a limit that is counted by the minute.
const FIRST_LONG_WAIT: Duration = Duration::from_secs(2);
const MAX_BACKOFF: Duration = Duration::from_secs(120);
/// A server that asks for longer has not a passing limit, but one that is used up.
const MAX_ASKED_WAIT: Duration = Duration::from_secs(15 * 60);
/// Each is another request.
const MAX_NEW_HABITS: usize = 12;

impl Provider {
    pub async fn complete(
        &self,
        prompt: &Prompt<'_>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Completion, Failure> {
        let model = self.learn_model().await?;
        // A guess at what the server wants is kept only once it has worked.
        let mut habits = self.habits.borrow().clone();
        let mut guesses = Vec::new();
        let (mut completion, data, prefix) = loop {
            let (body, prefix) = self.body(prompt, model, &habits);
            match self.persist(&body, prompt, progress).await {
                Ok((completion, data)) => break (completion, data, prefix),
                Err(Failure::Rejected(rejection)) => {
                    let guess = habits::shown_by(&rejection, &body, &habits)
                        .filter(|_| guesses.len() < MAX_NEW_HABITS);
                    let Some(habit) = guess else {
                        return Err(Failure::Rejected(rejection));
                    };
                    habits.push(habit.clone());
                    guesses.push((habit, rejection.message));
                }
                Err(failure) => return Err(failure),
            }
        };
        for (habit, why) in guesses {
            self.adopt(&habit);
            progress(Progress::Adapted { habit, why });
        }
        // What did not end well has blocks that are unsigned, or calls that will get no result.
        completion.reply.replay =
            data.filter(|_| completion.ending == Ending::Complete)
                .map(|data| Replay {
                    prefix: replay::is_bound_to_prefix(&model.name, &data).then_some(prefix),
                    origin: model.origin.clone(),
                    data,
                });
        replay::make_ids_unique(&mut completion.reply, prompt.items);
        if let Some(usage) = &mut completion.usage {
            usage.cost_usd = self.cost(model, usage);
        }
        Ok(completion)
    }

    /// Also gives the digest that the reply's thinking is bound to.
    fn body(&self, prompt: &Prompt, model: &Model, habits: &[Habit]) -> (Value, u64) {
        let endpoint = self.endpoint();
        let (mut replays, prefix) = replay::replays(prompt, &model.origin);
        if habits.contains(&Habit::RefusesReasoning) {
            replays.fill(None);
        }
        let target = Target {
            model,
            vendor: endpoint.vendor,
            effort: endpoint
                .reasoning_effort
                .as_deref()
                .filter(|_| model.facts.reasoning != Some(Reasoning::None)),
            output_limit: endpoint
                .models
                .get(&model.name)
                .and_then(|set| set.max_output_tokens),
            habits,
            replays,
        };
        let mut body = self.server.api.body(prompt, &target);
        habits::strip(&mut body, habits);
        for (field, value) in &endpoint.settings.body {
            body[field] = value.clone();
        }
        (body, prefix)
    }

    /// Sends the same request until it has an answer that waiting would not change.
    async fn persist(
        &self,
        body: &Value,
        prompt: &Prompt<'_>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Completion, Option<Value>), Failure> {
        let server = &self.server;
        let retries = server
            .endpoint
            .settings
            .max_retries
            .unwrap_or(DEFAULT_RETRIES);
        let mut failed = 0;
        loop {
            let attempt = async |key: Option<&str>| {
                server
                    .complete(
                        body.to_string(),
                        key,
                        server.api.assembler(prompt.tools),
                        progress,
                    )
                    .await
            };
            let (message, wait) = match server.with_key(attempt).await {
                Err(Failure::Passing { message, wait }) if failed < retries => (message, wait),
                finished => return finished,
            };
            let wait = match wait {
                Wait::AsAsked(wait) => wait,
                Wait::Long => FIRST_LONG_WAIT
                    .saturating_mul(3u32.saturating_pow(failed))
                    .min(MAX_BACKOFF),
                Wait::Short => FIRST_SHORT_WAIT
                    .saturating_mul(2u32.saturating_pow(failed))
                    .min(MAX_BACKOFF),
            };
            let (message, time) = (
                message.trim_end_matches('.'),
                duration(wait.as_millis() as u64),
            );
            if wait > MAX_ASKED_WAIT {
                return Err(Failure::Fatal(format!(
                    "{message}; it asks for a wait of {time}"
                )));
            }
            failed += 1;
            progress(Progress::Retrying {
                why: format!("{message}. Trying again in {time} ({failed} of {retries})."),
                wait,
            });
            tokio::time::sleep(wait).await;
        }
    }
}
