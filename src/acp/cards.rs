//! Cards as requests for permission.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SessionId, ToolCallUpdate, ToolCallUpdateFields,
};
use tokio::task::AbortHandle;

use super::Editor;
use super::updates::verbatim;
use crate::client::stream::Sender;
use crate::protocol::approval::{Answer, Card, Choice, Kind};
use crate::protocol::host::Op;
use crate::protocol::{CardId, text};

#[derive(Default)]
pub struct Cards {
    /// A replay brings cards that were answered long ago, so none is asked about as it comes.
    unasked: Vec<Card>,
    asked: HashMap<CardId, AbortHandle>,
}

impl Cards {
    pub fn add(&mut self, card: Card) {
        self.unasked.push(card);
    }

    pub fn remove(&mut self, id: CardId) {
        self.unasked.retain(|card| card.id != id);
        if let Some(asking) = self.asked.remove(&id) {
            asking.abort();
        }
    }

    /// They stay open for the person, wherever they next open the conversation.
    pub fn withdraw_all(&mut self) {
        self.asked.drain().for_each(|(_, asking)| asking.abort());
    }

    pub fn ask(&mut self, session: &SessionId, editor: &Editor, host: &Sender) {
        for card in self.unasked.drain(..) {
            let id = card.id;
            let answer = answer(card, session.clone(), editor.clone());
            let host = host.clone();
            let asking = tokio::spawn(async move {
                let (answer, message) = answer.await.unwrap_or((Answer::No, None));
                host.send(Op::Answer {
                    card: id,
                    answer,
                    message,
                });
            });
            self.asked.insert(id, asking.abort_handle());
        }
    }
}

/// `None` unless the person chose one of the card's answers.
async fn answer(
    card: Card,
    session: SessionId,
    editor: Editor,
) -> Option<(Answer, Option<String>)> {
    let question = &card.question;
    let mut offered = Vec::new();
    for (number, text) in (1..).zip(&question.options) {
        let option =
            PermissionOption::new(number.to_string(), text, PermissionOptionKind::AllowOnce);
        offered.push((option, (Answer::Once, Some(text.clone()))));
    }
    // A request for permission has no field to write in.
    let is_written = |choice: &Choice| question.kind == Kind::Question && choice.answer.allows();
    for choice in question.choices.iter().filter(|choice| !is_written(choice)) {
        offered.push((option(choice), (choice.answer, None)));
    }

    let options = offered.iter().map(|(option, _)| option.clone()).collect();
    let request = RequestPermissionRequest::new(session, as_call(&card), options);
    let response = editor.send_request(request).block_task().await.ok()?;

    let RequestPermissionOutcome::Selected(selected) = response.outcome else {
        return None;
    };
    let chosen = offered
        .into_iter()
        .find(|(option, _)| option.option_id == selected.option_id);
    chosen.map(|(_, answer)| answer)
}

/// A card is a call of its own, so that all of it is shown whatever it belongs to.
fn as_call(card: &Card) -> ToolCallUpdate {
    let question = &card.question;
    let mut facts = vec![format!("In {}", question.cwd.display())];
    facts.extend(question.reason.clone());
    facts.extend(question.change.clone());
    facts.extend_from_slice(&question.warnings);

    let content = match question.kind {
        Kind::Question | Kind::Plan => vec![text::visible(&question.subject).into()],
        _ => vec![verbatim(&question.subject), verbatim(&facts.join("\n"))],
    };
    let fields = ToolCallUpdateFields::new()
        .title(text::visible(&question.title))
        .content(content);
    ToolCallUpdate::new(format!("card_{}", card.id), fields)
}

fn option(choice: &Choice) -> PermissionOption {
    let kind = match choice.answer {
        Answer::Once => PermissionOptionKind::AllowOnce,
        Answer::Conversation | Answer::Project | Answer::AllProjects => {
            PermissionOptionKind::AllowAlways
        }
        Answer::No => PermissionOptionKind::RejectOnce,
    };
    let id = choice.answer.key().to_string();
    PermissionOption::new(id, text::capitalized(&choice.effect), kind)
}
