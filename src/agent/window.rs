//! How much a model's context window holds. perch counts bytes, and learns what the server makes of them.

use std::cell::Cell;

use crate::protocol::model::Usage;

const USUAL_BYTES_PER_TOKEN: f64 = 3.6;
const MIN_TOKENS: u64 = 1000;
/// No real text has this many, so a count that implies it is of a prompt that was cut.
const IMPOSSIBLE_BYTES_PER_TOKEN: f64 = 7.0;
const MIN_SUSPECT_BYTES: usize = 12_000;

/// What a server's answers have shown.
#[derive(Default)]
pub struct Measurements {
    /// Set when the server refuses a request for its size.
    limit: Cell<Option<u64>>,
    bytes_per_token: Cell<Option<f64>>,
    has_warned_of_truncation: Cell<bool>,
}

pub struct Window<'a> {
    /// By the settings, the server or the table of models.
    stated_tokens: u64,
    measured: &'a Measurements,
}

/// The limit that held before a refusal.
pub struct EarlierLimit(Option<u64>);

impl Measurements {
    pub fn window(&self, stated_tokens: u64) -> Window<'_> {
        Window {
            stated_tokens,
            measured: self,
        }
    }
}

impl Window<'_> {
    pub fn tokens(&self) -> u64 {
        self.measured.limit.get().unwrap_or(self.stated_tokens)
    }

    pub fn tokens_in(&self, bytes: usize) -> u64 {
        (bytes as f64 / self.bytes_per_token()) as u64
    }

    /// The bytes that fill `share` of it.
    pub fn bytes(&self, share: f64) -> usize {
        (self.tokens() as f64 * share * self.bytes_per_token()) as usize
    }

    fn bytes_per_token(&self) -> f64 {
        let measured = self.measured.bytes_per_token.get();
        measured.unwrap_or(USUAL_BYTES_PER_TOKEN)
    }

    /// Servers name their limit in the refusal, beside the larger size of the request. A much
    /// smaller number is something else, such as the room for the reply.
    pub fn learn_limit(&self, refusal: &str, refused_bytes: usize) -> EarlierLimit {
        let refused = self.tokens_in(refused_bytes);
        let refusal = refusal.replace(',', "");
        let named = refusal
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .filter(|number| *number >= MIN_TOKENS.max(refused / 3));

        let limit = named.fold(self.tokens().min(refused * 9 / 10), u64::min);
        EarlierLimit(self.measured.limit.replace(Some(limit.max(MIN_TOKENS))))
    }

    pub fn restore_limit(&self, EarlierLimit(limit): EarlierLimit) {
        self.measured.limit.set(limit);
    }

    /// Learns how the server counts. Gives a warning, once, if it seems to have cut the prompt.
    pub fn learn_count(&self, usage: Usage, bytes: usize, has_images: bool) -> Option<String> {
        if usage.input_tokens == 0 {
            return None;
        }
        let ratio = bytes as f64 / usage.input_tokens as f64;
        if ratio < IMPOSSIBLE_BYTES_PER_TOKEN {
            self.measured.bytes_per_token.set(Some(ratio.max(1.0)));
            return None;
        }

        let is_suspect = bytes > MIN_SUSPECT_BYTES && !has_images;
        if !is_suspect || self.measured.has_warned_of_truncation.replace(true) {
            return None;
        }
        Some(format!(
            "About {} tokens were sent and the server counted {}, so it has probably cut the \
             prompt. Raise its context length (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; \
             llama.cpp: --ctx-size; LM Studio: Context Length), or set context_window to match.",
            self.tokens_in(bytes),
            usage.input_tokens
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_teaches_the_limit_that_it_names() {
        let cases = [
            ("10,000 tokens exceed the limit of 8,192", 8192),
            ("10000 tokens and 1024 for the reply exceed 8192", 8192),
            ("too long", 9000),
        ];
        for (refusal, limit) in cases {
            let measured = Measurements::default();
            let window = measured.window(128_000);
            let earlier = window.learn_limit(refusal, 36_001);
            assert_eq!(window.tokens(), limit, "{refusal}");

            window.restore_limit(earlier);
            assert_eq!(window.tokens(), 128_000);
        }
    }

    #[test]
    fn a_count_that_is_too_low_is_a_warning_and_not_a_lesson() {
        let measured = Measurements::default();
        let window = measured.window(1000);
        let counted = |input_tokens| Usage {
            input_tokens,
            ..Usage::default()
        };

        assert_eq!(window.learn_count(counted(10_000), 20_000, false), None);
        assert_eq!(window.bytes(1.0), 2000);
        assert!(window.learn_count(counted(2048), 20_000, false).is_some());
        assert_eq!(window.learn_count(counted(2048), 20_000, false), None);
        assert_eq!(window.bytes(1.0), 2000);
    }
}
