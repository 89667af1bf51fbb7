//! A model, and what its window holds.

use std::cell::Cell;

use crate::config::presets::{Endpoint, Vendor};
use crate::protocol::model::Usage;
use crate::provider::Provider;

const USUAL_BYTES_PER_TOKEN: f64 = 3.6;
const MIN_CONTEXT_WINDOW: u64 = 1000;
/// In less, a file or two leave no room for the task.
const WORKABLE_WINDOW: u64 = 16_000;
/// No real text has this many, so a count that implies it is of a prompt that was cut.
const IMPOSSIBLE_BYTES_PER_TOKEN: f64 = 7.0;
const MIN_SUSPECT_BYTES: usize = 12_000;

pub struct Brain {
    pub provider: Provider,
    /// Set when the server refuses a request for its size.
    pub learned_window: Cell<Option<u64>>,
    bytes_per_token: Cell<f64>,
    has_warned_of_truncation: Cell<bool>,
}

impl Brain {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            provider: Provider::new(endpoint),
            learned_window: Cell::new(None),
            bytes_per_token: Cell::new(USUAL_BYTES_PER_TOKEN),
            has_warned_of_truncation: Cell::new(false),
        }
    }

    pub fn context_window(&self) -> u64 {
        let stated = || Some(self.provider.model()?.context_window);
        self.learned_window
            .get()
            .or_else(stated)
            .unwrap_or(self.provider.endpoint().spare_context_window)
    }

    pub fn tokens(&self, bytes: usize) -> u64 {
        (bytes as f64 / self.bytes_per_token.get()) as u64
    }

    /// The bytes that fill `share` of the context.
    pub fn bytes(&self, share: f64) -> usize {
        (self.context_window() as f64 * share * self.bytes_per_token.get()) as usize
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
        let window = named
            .unwrap_or(u64::MAX)
            .min(below_refused)
            .min(self.context_window());
        self.learned_window
            .set(Some(window.max(MIN_CONTEXT_WINDOW)));
    }

    /// Learns how the server counts. Gives a warning, once, if it seems to have cut the prompt.
    pub fn take_count(&self, usage: Usage, bytes: usize, has_images: bool) -> Option<String> {
        let ratio = bytes as f64 / usage.input_tokens as f64;
        if ratio < IMPOSSIBLE_BYTES_PER_TOKEN {
            self.bytes_per_token.set(ratio.max(1.0));
            return None;
        }
        (bytes > MIN_SUSPECT_BYTES && !has_images && !self.has_warned_of_truncation.replace(true)).then(|| {
            format!(
                "About {} tokens were sent and the server counted {}, so it has probably cut the prompt. Raise its context length \
                 (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; llama.cpp: --ctx-size; LM Studio: Context Length), or set context_window to match.",
                self.tokens(bytes),
                usage.input_tokens
            )
        })
    }

    pub fn is_cramped_by_server(&self) -> bool {
        self.provider.has_learned_model()
            && self
                .provider
                .model()
                .is_some_and(|model| model.context_window < WORKABLE_WINDOW && !model.is_window_set)
    }

    /// What to tell the person, if the window is too small to work in.
    pub fn cramped(&self) -> Option<String> {
        let model = self
            .provider
            .model()
            .filter(|model| model.context_window < WORKABLE_WINDOW)?;
        let fix = match model.vendor {
            _ if model.is_window_set => {
                "That is the context_window in your settings; raise it if the model has more"
            }
            Vendor::Ollama => {
                "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000, or raise the context length in its settings"
            }
            Vendor::LmStudio => "Load it in LM Studio with a Context Length of 32768 or more",
            Vendor::LlamaCpp => "Start llama-server with --ctx-size 32768 or more",
            _ => "Give the server a larger context, or choose another model",
        };
        Some(format!(
            "{} has a window of {} tokens, which is too small for most work. {fix}.",
            model.name, model.context_window
        ))
    }
}
