//! Looking for `wait_for`'s pattern in a session's output as it comes.

use regex::Regex;

use super::{Mark, Prompted, Session, output};
use crate::protocol::session::Status;

/// A pattern can match across this many bytes.
const OVERLAP_BYTES: u64 = 16 << 10;

pub struct Scan<'a> {
    pattern: &'a Regex,
    session: &'a Session,
    prompted: &'a Prompted,
    /// What is before this has been ruled out.
    from: Mark,
}

impl<'a> Scan<'a> {
    /// It starts where the model has stopped reading.
    pub fn new(pattern: &'a Regex, session: &'a Session, prompted: &'a Prompted) -> Self {
        let from = session.heard().mark().clone();
        Self {
            pattern,
            session,
            prompted,
            from,
        }
    }

    pub async fn finds_match(&mut self, status: &Status) -> bool {
        if let Some(screen) = &status.full_screen {
            let is_new = !self.session.heard().has_screen(screen);
            let is_poll = matches!(self.prompted, Prompted::Nothing);
            return (is_new || is_poll) && self.pattern.is_match(&screen.text);
        }

        let folder = self.session.handle().folder.clone();
        let from = self.from.clone();
        let read = move |status: &Status| from.text_since(&folder, status);
        let text = output::without_blocking(status, self.from.at.bytes, read).await;
        let mut text = text.unwrap_or_default();
        if let Prompted::Typed(typed) = self.prompted
            && self.session.info().tty
        {
            text = without_echo(&text, typed, &self.from.seen);
        }

        if status.logged.bytes > self.from.at.bytes + 2 * OVERLAP_BYTES {
            self.from = Mark::default();
            self.from.at = status.logged;
            self.from.at.bytes -= OVERLAP_BYTES;
        }
        self.pattern.is_match(&text)
    }
}

/// A pattern should match the program's answer, and neither the question nor the prompt before it.
fn without_echo(output: &str, typed: &str, seen: &str) -> String {
    let mut echoes = typed
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .peekable();
    let old_prompt = seen.lines().last().unwrap_or_default();
    let starts_at_old_prompt = !old_prompt.is_empty() && output.starts_with(old_prompt);

    let mut answer = String::new();
    for (index, line) in output.split_inclusive('\n').enumerate() {
        let is_echo = echoes
            .next_if(|echo| line.trim_end().ends_with(echo))
            .is_some();
        let is_half_echoed = index == 0 && starts_at_old_prompt && echoes.peek().is_some();
        if !is_echo && !is_half_echoed {
            answer += line;
        }
    }
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_answer_is_left() {
        let table = [
            (">>> 6 * 7\n42\n>>> ", "6 * 7\n", "42\n>>> "),
            (">>> 6 *", "6 * 7\n", ""),
            (">>> a\n1\n>>> b\n2\n", "a\nb\n", "1\n2\n"),
            (">>> say\nsay\n", "say\n", "say\n"),
            ("welcome\n", "password\n", "welcome\n"),
        ];
        for (output, typed, answer) in table {
            assert_eq!(without_echo(output, typed, ">>> "), answer, "{output:?}");
        }
    }
}
