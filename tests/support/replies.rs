//! A reply as the events of each API.

use serde_json::{Value, json};

use super::model::{Api, Request, delta, finish};
use super::servers::{self, Server};

/// An id, a name and arguments.
type Call<'a> = (String, &'a str, String);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Complete,
    CutOff,
    Refused,
}

/// A strict server's model thinks first, if it is one that does.
pub fn events(request: &Request, text: &str, calls: &[Call], ending: Ending) -> Vec<Value> {
    let thought = request
        .server
        .map(|server| server.think(&request.body))
        .unwrap_or_default();
    let reply = match request.api {
        Api::Chat => chat(request, text, calls, ending),
        Api::Responses => responses(request, text, calls, ending),
        Api::Messages => messages(request, text, calls, ending),
    };
    [thought, reply].concat()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn chat(request: &Request, text: &str, calls: &[Call], ending: Ending) -> Vec<Value> {
    let mut events = halves(text)
        .map(|piece| delta(json!({"content": piece})))
        .to_vec();
    for (index, (id, name, arguments)) in calls.iter().enumerate() {
        let mut start =
            json!({"index": index, "id": id, "type": "function", "function": {"name": name}});
        if index == 0 && request.server == Some(Server::Gemini) {
            start["extra_content"] =
                json!({"google": {"thought_signature": servers::digest(&request.body["model"])}});
        }
        events.push(delta(json!({"tool_calls": [start]})));
        events.extend(halves(arguments).map(|piece| {
            delta(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
        }));
    }
    events.push(finish(match ending {
        Ending::Complete if calls.is_empty() => "stop",
        Ending::Complete => "tool_calls",
        Ending::CutOff => "length",
        Ending::Refused => "content_filter",
    }));
    let usage = json!({"prompt_tokens": request.bytes / 4, "completion_tokens": 5});
    events.push(json!({"choices": [], "usage": usage}));
    events
}

fn responses(request: &Request, text: &str, calls: &[Call], ending: Ending) -> Vec<Value> {
    let done = |item: Value| json!({"type": "response.output_item.done", "item": item});
    let mut events = halves(text)
        .map(|piece| json!({"type": "response.output_text.delta", "delta": piece}))
        .to_vec();
    let message = json!({
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    });
    events.extend((!text.is_empty()).then(|| done(message)));
    let namespace = &request.body["tools"][0];
    for (id, name, arguments) in calls {
        let is_freeform = servers::tools(&request.body)
            .iter()
            .any(|tool| tool["name"] == *name && tool["type"] == "custom");
        let mut item = match serde_json::from_str::<Value>(arguments) {
            Ok(arguments) if is_freeform => {
                json!({
                    "type": "custom_tool_call",
                    "call_id": id,
                    "name": name,
                    "input": arguments["patch"],
                })
            }
            _ => {
                json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": name,
                    "arguments": arguments,
                })
            }
        };
        if namespace["type"] == "namespace" {
            item["namespace"] = namespace["name"].clone();
        }
        events.push(done(item));
    }
    let tokens = request.bytes / 4;
    let mut response = json!({
        "id": "r",
        "usage": {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5},
    });
    if ending != Ending::Complete {
        response["incomplete_details"]["reason"] = if ending == Ending::CutOff {
            "max_output_tokens"
        } else {
            "content_filter"
        }
        .into();
    }
    let kind = if ending == Ending::Complete {
        "response.completed"
    } else {
        "response.incomplete"
    };
    events.push(json!({"type": kind, "response": response}));
    events
}

/// Block 0 is left for thinking.
fn messages(request: &Request, text: &str, calls: &[Call], ending: Ending) -> Vec<Value> {
    let mut events = vec![
        json!({
            "type": "message_start",
            "message": {"usage": {"input_tokens": request.bytes / 4, "output_tokens": 1}},
        }),
        json!({
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "text", "text": ""},
        }),
    ];
    let delta = |index: usize, delta: Value| {
        json!({
            "type": "content_block_delta",
            "index": index,
            "delta": delta,
        })
    };
    for piece in halves(text) {
        events.push(delta(1, json!({"type": "text_delta", "text": piece})));
    }

    for ((id, name, arguments), index) in calls.iter().zip(2..) {
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        for piece in halves(arguments) {
            let input = json!({"type": "input_json_delta", "partial_json": piece});
            events.push(delta(index, input));
        }
    }

    let reason = match ending {
        Ending::Complete => "end_turn",
        Ending::CutOff => "max_tokens",
        Ending::Refused => "refusal",
    };
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": {"output_tokens": 5},
    }));
    events.push(json!({"type": "message_stop"}));
    events
}
