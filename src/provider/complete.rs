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
/// A server that asks for longer has a quota that is used up.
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
            match self.send_with_retries(&body, prompt, progress).await {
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
        if let Some(data) = data
            && matches!(completion.ending, Ending::Complete | Ending::Paused)
        {
            completion.reply.replay = Some(Replay {
                prefix: replay::is_bound_to_prefix(&model.name, &data).then_some(prefix),
                origin: model.origin.clone(),
                data,
            });
        }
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

        let can_reason = model.facts.reasoning != Some(Reasoning::None);
        let set = endpoint.models.get(&model.name);
        let target = Target {
            model,
            vendor: endpoint.vendor,
            effort: endpoint.reasoning_effort.as_deref().filter(|_| can_reason),
            output_limit: set.and_then(|set| set.max_output_tokens),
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
    async fn send_with_retries(
        &self,
        body: &Value,
        prompt: &Prompt<'_>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Completion, Option<Value>), Failure> {
        let server = &self.server;
        let settings = &server.endpoint.settings;
        let retries = settings.max_retries.unwrap_or(DEFAULT_RETRIES);

        let mut failed = 0;
        loop {
            let attempt = async |key: Option<&str>| {
                let assembler = server.api.assembler(prompt.tools);
                let body = body.to_string();
                server.complete(body, key, assembler, progress).await
            };
            let (message, wait) = match server.with_key(attempt).await {
                Err(Failure::Transient { message, wait }) if failed < retries => (message, wait),
                finished => return finished,
            };

            let message = message.trim_end_matches('.');
            let wait = backoff(wait, failed);
            let time = duration(wait.as_millis() as u64);
            if wait > MAX_ASKED_WAIT {
                let why = format!("{message}; it asks for a wait of {time}");
                return Err(Failure::Fatal(why));
            }

            failed += 1;
            let why = format!("{message}. Trying again in {time} ({failed} of {retries}).");
            progress(Progress::Retrying { why, wait });
            tokio::time::sleep(wait).await;
        }
    }
}

fn backoff(wait: Wait, earlier_waits: u32) -> Duration {
    let grown = |first: Duration, factor: u32| {
        let wait = first.saturating_mul(factor.saturating_pow(earlier_waits));
        wait.min(MAX_BACKOFF)
    };
    match wait {
        Wait::AsAsked(wait) => wait,
        Wait::Long => grown(FIRST_LONG_WAIT, 3),
        Wait::Short => grown(FIRST_SHORT_WAIT, 2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_cap_unless_the_server_names_one() {
        let asked = Wait::AsAsked(Duration::from_secs(600));
        let table = [
            (Wait::Short, [0.5, 1.0, 2.0, 4.0, 120.0]),
            (Wait::Long, [2.0, 6.0, 18.0, 54.0, 120.0]),
            (asked, [600.0; 5]),
        ];
        for (wait, seconds) in table {
            let waits = [0, 1, 2, 3, u32::MAX].map(|earlier| backoff(wait, earlier).as_secs_f64());
            assert_eq!(waits, seconds);
        }
    }
}
