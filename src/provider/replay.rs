//! Earlier replies, in a shape that any server takes back, whichever one made them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{Item, Prompt};
use crate::os;
use crate::protocol::model::{Reply, ToolCall};
use crate::protocol::{CallId, text};

/// Of a call's id, and of a tool's name.
const MAX_NAME_BYTES: usize = 64;

/// For each item, the reasoning that may go back to `origin`; and a digest of the whole request.
///
/// Claude refuses thinking unless all that precedes it is as it was. A digest that another build works
/// out otherwise only costs that thinking.
pub fn replays<'a>(prompt: &Prompt<'a>, origin: &str) -> (Vec<Option<&'a Value>>, u64) {
    let mut digest = DefaultHasher::new();
    (prompt.system, prompt.tools).hash(&mut digest);

    let mut replays = Vec::new();
    for item in prompt.items {
        let mut sent = None;
        match item {
            Item::User(message) => message.hash(&mut digest),
            Item::Result(result) => result.hash(&mut digest),
            Item::Assistant(reply) => {
                sent = valid_replay(reply, origin, digest.finish());
                (&reply.text, &reply.calls, sent.is_some()).hash(&mut digest);
            }
        }
        replays.push(sent);
    }
    (replays, digest.finish())
}

fn valid_replay<'a>(reply: &'a Reply, origin: &str, prefix: u64) -> Option<&'a Value> {
    let replay = reply.replay.as_ref()?;
    let is_valid = replay.origin == origin && replay.prefix.is_none_or(|bound| bound == prefix);
    is_valid.then_some(&replay.data)
}

/// Whether this reasoning is Claude's, which a router shows only in its format.
pub fn is_bound_to_prefix(model: &str, data: &Value) -> bool {
    let format = super::text(&data["message"]["reasoning_details"][0]["format"]);
    model.to_lowercase().contains("claude") || format.starts_with("anthropic")
}

/// The call ids that a server takes.
#[derive(Clone, Copy)]
pub enum IdRule {
    Any,
    /// Up to 64 letters, digits, `_` and `-`.
    Plain,
    NineCharacters,
}

impl IdRule {
    /// The id itself if it will do, and else one that is the same in every request.
    pub fn apply(self, CallId(id): &CallId) -> String {
        let is_taken = match self {
            Self::Any => true,
            Self::Plain => id.len() <= MAX_NAME_BYTES && id.chars().all(is_plain),
            Self::NineCharacters => id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric()),
        };
        if is_taken {
            return id.clone();
        }
        let mut digest = DefaultHasher::new();
        id.hash(&mut digest);
        format!("{:09x}", digest.finish() >> 28)
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

impl ToolCall {
    /// Servers reject a history that holds arguments which are not a JSON object.
    pub(super) fn valid_arguments(&self) -> &str {
        let is_object = serde_json::from_str::<&serde_json::value::RawValue>(&self.arguments)
            .is_ok_and(|json| json.get().starts_with('{'));
        if is_object { &self.arguments } else { "{}" }
    }

    /// And one that holds a name which no tool could have, as a model sometimes makes up.
    pub(super) fn valid_name(&self) -> Cow<'_, str> {
        match text::head(&self.name, MAX_NAME_BYTES) {
            "" => "unnamed".into(),
            name if name.chars().all(is_plain) => name.into(),
            name => name.replace(|c| !is_plain(c), "_").into(),
        }
    }
}

/// Some servers send no id, or the same one every time.
pub fn make_ids_unique(reply: &mut Reply, earlier: &[Item]) {
    let mut used: HashSet<CallId> = HashSet::from([CallId(String::new())]);
    for item in earlier {
        if let Item::Result(result) = item {
            used.insert(result.call_id.clone());
        }
    }

    for call in &mut reply.calls {
        if !used.insert(call.id.clone()) {
            call.id = CallId(format!("call_{}", os::random_hex(8)));
        }
    }
}
