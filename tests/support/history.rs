//! A request's history, whichever API it is in, and the rules that all servers hold it to.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::model::{Api, Item};

/// The system prompt and the items, or why any server would refuse them.
pub fn read(api: Api, body: &Value) -> Result<(String, Vec<Item>), String> {
    let (system, items) = read_items(api, body)?;
    check_order(&items).map(|()| (system, items))
}

fn text_of(content: &Value) -> String {
    content.as_str().map(String::from).unwrap_or_else(|| {
        content
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|part| part["text"].as_str())
            .collect()
    })
}

fn read_items(api: Api, body: &Value) -> Result<(String, Vec<Item>), String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let call = |id: &Value, arguments: Option<Value>| {
        arguments
            .filter(Value::is_object)
            .map(|_| Item::Call(text_of(id)))
            .ok_or("arguments are not a JSON object")
    };
    let parsed = |arguments: &Value| serde_json::from_str(&text_of(arguments)).ok();
    let field = if api == Api::Responses {
        "input"
    } else {
        "messages"
    };
    let mut messages = list(&body[field]);
    let mut items = Vec::new();
    let system = match api {
        Api::Chat if messages[0]["role"] != "system" => {
            return Err("the first message is not the system's".into());
        }
        Api::Chat => text_of(&messages.remove(0)["content"]),
        Api::Responses => text_of(&body["instructions"]),
        Api::Messages
            if body["max_tokens"].is_null()
                || body.to_string().matches("\"cache_control\"").count() > 4 =>
        {
            return Err("max_tokens or cache_control".into());
        }
        Api::Messages => text_of(&body["system"]),
    };
    if api != Api::Responses
        && messages
            .windows(2)
            .any(|pair| pair[0]["role"] == pair[1]["role"] && pair[0]["role"] != "tool")
    {
        return Err("roles do not alternate".into());
    }
    for message in messages {
        let before = items.len();
        let blocks = if api == Api::Messages {
            list(&message["content"])
        } else {
            vec![json!({
                "type": message["type"].as_str().unwrap_or("message"),
                "text": text_of(&message["content"]),
            })]
        };
        for block in blocks {
            let text = text_of(&block["text"]);
            items.extend(
                match (
                    block["type"].as_str().unwrap_or_default(),
                    message["role"].as_str().unwrap_or_default(),
                ) {
                    ("text", _) if text.trim().is_empty() => {
                        return Err("a text block is empty".into());
                    }
                    ("text" | "message", "user") | ("message", "developer") => {
                        Some(Item::User(text)).filter(|item| *item != Item::User(String::new()))
                    }
                    ("text" | "message", "assistant") => {
                        (!text.is_empty()).then_some(Item::Assistant(text))
                    }
                    ("message", "tool") => {
                        Some(Item::Result(text_of(&message["tool_call_id"]), text))
                    }
                    ("function_call", _) => {
                        Some(call(&message["call_id"], parsed(&message["arguments"]))?)
                    }
                    ("custom_tool_call", _) => Some(Item::Call(text_of(&message["call_id"]))),
                    ("function_call_output" | "custom_tool_call_output", _) => Some(Item::Result(
                        text_of(&message["call_id"]),
                        text_of(&message["output"]),
                    )),
                    ("tool_use", _) => Some(call(&block["id"], Some(block["input"].clone()))?),
                    ("tool_result", _) => Some(Item::Result(
                        text_of(&block["tool_use_id"]),
                        text_of(&block["content"]),
                    )),
                    ("server_tool_use" | "web_search_tool_result" | "web_search_call", _) => None,
                    ("reasoning" | "thinking" | "redacted_thinking" | "image", _) => None,
                    (kind, role) => return Err(format!("a {kind} of {role} is not allowed here")),
                },
            );
        }
        for made in list(&message["tool_calls"]) {
            items.push(call(&made["id"], parsed(&made["function"]["arguments"]))?);
        }
        if items.len() == before
            && message["type"] != "reasoning"
            && message["type"] != "web_search_call"
        {
            return Err("a message is empty".into());
        }
    }
    Ok((system, items))
}

fn check_order(items: &[Item]) -> Result<(), String> {
    let mut open = BTreeSet::new();
    let mut used = BTreeSet::new();
    for item in items {
        let is_sound = match item {
            Item::Call(id) => !id.is_empty() && used.insert(id) && open.insert(id),
            Item::Result(id, text) => open.remove(id) && !text.is_empty(),
            Item::User(_) | Item::Assistant(_) => open.is_empty(),
        };
        if !is_sound {
            return Err(format!("calls and results do not pair up at {item:?}"));
        }
    }
    let is_whole = open.is_empty()
        && matches!(items.first(), Some(Item::User(_)))
        && !matches!(items.last(), Some(Item::Assistant(_)));
    is_whole
        .then_some(())
        .ok_or("the history does not start with the user, or does not end ready for a reply".into())
}
