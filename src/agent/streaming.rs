//! Showing a reply as it comes, and the setbacks on its way.

use anyhow::Result;

use super::model::ActiveModel;
use super::worker::Worker;
use crate::os;
use crate::protocol::event::Event;
use crate::protocol::host::Live;
use crate::protocol::model::{Habit, Reply};
use crate::protocol::text;
use crate::provider::{Completion, Failure, Progress, Prompt};

pub struct Attempt {
    pub result: Result<Completion, Failure>,
    /// The text of the last try that had any.
    pub partial: String,
}

impl Worker<'_> {
    /// Fails only when it is interrupted, and then keeps what had come.
    pub(super) async fn stream(&self, model: &ActiveModel, prompt: &Prompt<'_>) -> Result<Attempt> {
        let mut partial = String::new();
        let mut is_void = false;
        let mut on_progress = |progress: Progress| match progress {
            Progress::Text(text) => {
                if std::mem::take(&mut is_void) {
                    partial.clear();
                }
                partial += text;
                self.show(Live::TextDelta { text: text.into() });
            }
            Progress::Reasoning(text) => self.show(Live::ReasoningDelta { text: text.into() }),
            Progress::Retrying { .. } => {
                is_void = true;
                self.show(Live::Restarted);
                self.take_setback(model, progress);
            }
            Progress::Adapted { .. } => self.take_setback(model, progress),
        };

        let completed = model.provider().complete(prompt, &mut on_progress);
        match self.unless_interrupted(completed).await {
            Ok(result) => Ok(Attempt { result, partial }),
            Err(interrupted) => {
                self.keep_partial(partial);
                Err(interrupted)
            }
        }
    }

    /// Passes over the reply's own words.
    pub(super) fn take_setback(&self, model: &ActiveModel, progress: Progress) {
        let journal = self.shared.journal();
        match progress {
            Progress::Retrying { why, wait } => {
                self.warn(text::capitalized(&why));
                let until_ms = os::now_ms() + wait.as_millis() as u64;
                journal.live(Live::Waiting { until_ms });
            }
            Progress::Adapted { habit, why } => {
                if let Habit::Without(field) = &habit {
                    self.warn(format!("Requests go without `{field}`, since {why}"));
                }
                let provider = model.provider();
                let origin = provider.model().map(|model| model.origin.clone());
                let adapted = Event::Adapted {
                    origin: origin.unwrap_or_default(),
                    effort: provider.endpoint().reasoning_effort.clone(),
                    habit,
                };
                journal.record(None, adapted);
            }
            Progress::Text(_) | Progress::Reasoning(_) => {}
        }
    }

    /// Only the main agent's words are streamed.
    pub(super) fn show(&self, live: Live) {
        if self.is_main() {
            self.shared.journal().live(live);
        }
    }

    /// Tells whether there was any.
    pub(super) fn keep_partial(&self, text: String) -> bool {
        let has_words = !text.trim().is_empty();
        if has_words {
            self.record(Event::Assistant(Reply {
                text,
                ..Reply::default()
            }));
        }
        has_words
    }
}
