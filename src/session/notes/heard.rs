//! What the model has heard of a session, and the words for what it has not.

use serde::{Deserialize, Serialize};

use super::Origin;
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{DroppedInput, FullScreen, Port, Status};
use crate::session::Mark;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heard {
    mark: Mark,
    screen: Option<FullScreen>,
    /// Of the command itself.
    #[serde(rename = "exit")]
    has_exit: bool,
    /// Of its whole tree.
    #[serde(rename = "end")]
    has_end: bool,
    person_inputs: u64,
    dropped_input: DroppedInput,
    /// The count of each receipt when the model last heard of it.
    #[serde(rename = "receipts")]
    receipt_counts: Vec<u64>,
    ports: Vec<Port>,
    /// Lines that wait to be told.
    remarks: Vec<String>,
    /// The person started it, and the model does not know yet.
    is_unannounced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<String>,
}

impl Heard {
    pub fn nothing(origin: Origin) -> Self {
        Self {
            is_unannounced: origin == Origin::Person,
            ..Self::default()
        }
    }

    pub fn everything(status: &Status) -> Self {
        let mut heard = Self {
            mark: Mark::end_of(status),
            ..Self::default()
        };
        heard.take_facts(status, &status.receipts);
        heard
    }

    /// How far the model has read the output.
    pub fn mark(&self) -> &Mark {
        &self.mark
    }

    pub fn set_mark(&mut self, mark: Mark) {
        self.mark = mark;
    }

    pub fn has_screen(&self, screen: &FullScreen) -> bool {
        self.screen.as_ref() == Some(screen)
    }

    pub fn set_screen(&mut self, screen: Option<&FullScreen>) {
        self.screen = screen.cloned();
    }

    pub fn has_exit(&self) -> bool {
        self.has_exit
    }

    pub fn has_end(&self) -> bool {
        self.has_end
    }

    /// Whether the person has typed in the session since the model last heard of it.
    pub fn lacks_typing(&self, status: &Status) -> bool {
        status.person_inputs != self.person_inputs
    }

    pub fn add_remarks(&mut self, remarks: impl IntoIterator<Item = String>) {
        self.remarks.extend(remarks);
        self.remarks.dedup();
    }

    /// Whether anything is worth telling unasked. More output is not.
    pub fn has_news(&self, status: &Status) -> bool {
        status.has_ended()
            || (status.exit.is_some() && !self.has_exit)
            || self.lacks_typing(status)
            || self.is_unannounced
            || !self.remarks.is_empty()
            || status.receipts.len() > self.receipt_counts.len()
    }

    /// A line for each thing that is new, apart from the output. All of it then counts as heard.
    pub fn take_facts(&mut self, status: &Status, receipts: &[Receipt]) -> Vec<String> {
        let mut facts = Vec::new();
        for (index, receipt) in receipts.iter().enumerate() {
            if self.receipt_counts.get(index) != Some(&receipt.count) {
                facts.extend(receipt.lines());
            }
        }
        facts.append(&mut self.remarks);
        for port in &status.ports {
            if !self.ports.contains(port) && !status.has_ended() {
                facts.push(match status.forwarding {
                    Some(forwarding) => forwarding.describe(*port),
                    None => port.to_string(),
                });
            }
        }
        if self.lacks_typing(status) {
            facts.push("The person typed in this session.".to_owned());
        }
        facts.extend(self.input_facts(status));
        if self.changed != status.changes.summary {
            self.changed.clone_from(&status.changes.summary);
            facts.extend(self.changed.clone());
        }

        self.has_exit = status.exit.is_some();
        self.has_end = status.has_ended();
        self.person_inputs = status.person_inputs;
        self.dropped_input = status.dropped_input;
        self.receipt_counts = receipts.iter().map(|receipt| receipt.count).collect();
        self.ports.clone_from(&status.ports);
        self.is_unannounced = false;
        facts
    }

    fn input_facts(&self, status: &Status) -> Vec<String> {
        let now = status.dropped_input;
        let before = self.dropped_input;
        let amounts = [
            (
                now.past_limit.saturating_sub(before.past_limit),
                "were not sent: 4 MiB of earlier input was still unread. \
                 Send them again once that is read.",
            ),
            (
                now.past_line_limit.saturating_sub(before.past_line_limit),
                "were dropped from lines too long for the terminal. \
                 Use a file, or stdin without tty.",
            ),
            (
                now.never_read.saturating_sub(before.never_read),
                "or more were never read: the program ended or closed its input.",
            ),
            (
                status.queued_input,
                "are queued until the program reads them.",
            ),
        ];
        amounts
            .into_iter()
            .filter(|(bytes, _)| *bytes > 0)
            .map(|(bytes, fate)| format!("{bytes} bytes of input {fate}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::receipt::Outcome;
    use crate::protocol::receipt::tests::receipt;
    use crate::protocol::session::Exit;

    #[test]
    fn each_kind_of_news_is_news_until_it_is_taken() {
        let changes: [fn(&mut Status); 3] = [
            |status| status.exit = Some(Exit::Code(0)),
            |status| status.person_inputs = 1,
            |status| status.receipts.push(receipt(Outcome::Refused)),
        ];
        for change in changes {
            let mut heard = Heard::nothing(Origin::MainAgent);
            let mut status = Status::default();
            status.logged.bytes = 100;
            assert!(!heard.has_news(&status));

            change(&mut status);
            assert!(heard.has_news(&status), "{status:?}");
            heard.take_facts(&status, &status.receipts);
            assert!(!heard.has_news(&status), "{status:?}");
        }
    }

    #[test]
    fn the_persons_own_command_is_news() {
        assert!(Heard::nothing(Origin::Person).has_news(&Status::default()));
    }

    #[test]
    fn a_fact_is_told_once_and_an_amount_only_by_its_growth() {
        let mut heard = Heard::default();
        let mut status = Status::default();
        status.dropped_input.never_read = 5;
        heard.add_remarks(["The person said: no".to_owned()]);
        assert_eq!(heard.take_facts(&status, &[]).len(), 2);
        assert!(heard.take_facts(&status, &[]).is_empty());

        status.dropped_input.never_read = 8;
        assert!(
            heard
                .take_facts(&status, &[])
                .concat()
                .starts_with("3 bytes of input")
        );
    }
}
