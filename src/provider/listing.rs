//! What servers say of their models. No two say it in the same words.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::server::Server;
use super::{Failure, captured, list, text};
use crate::config::presets::Vendor;
use crate::config::{Dollars, ModelFacts, Price, Reasoning, WireApi};

/// A server that is slower than this to describe a model is taken to have said nothing.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first request would wait as long.
const LOADING_PATIENCE: Duration = Duration::from_secs(300);

#[rustfmt::skip]
const WINDOW: [&str; 9] = [
    "/loaded_instances/0/config/context_length", "/loaded_context_length", // LM Studio
    "/max_input_tokens", // Anthropic, LiteLLM
    "/context_window", // DeepSeek, Groq
    "/top_provider/context_length", "/context_length", // OpenRouter
    "/max_model_len", // vLLM
    "/meta/n_ctx", // llama.cpp
    "/max_context_length", // Mistral
];
const OUTPUT_LIMIT: [&str; 4] = [
    "/max_output_tokens",
    "/max_tokens",
    "/max_completion_tokens",
    "/top_provider/max_completion_tokens",
];
const VISION: [&str; 2] = [
    "/capabilities/image_input/supported",
    "/capabilities/vision",
];
const MODALITIES: [&str; 2] = ["/architecture/input_modalities", "/input_modalities"];
const TOOLS: [&str; 2] = [
    "/capabilities/function_calling",
    "/capabilities/trained_for_tool_use",
];

pub struct Listed {
    pub name: String,
    pub facts: ModelFacts,
    /// True unless it is known not to.
    pub calls_tools: bool,
}

/// The model in the settings, or else the first that can call tools; and the kind of server that it is on.
pub async fn look_up(server: &Server) -> Result<(Listed, Vendor), Failure> {
    let endpoint = &server.endpoint;
    let (mut model, vendor) = match &endpoint.model {
        Some(name) => {
            let key = server.keys.get(None).await?;
            let (listed, vendor) = match timeout(PATIENCE, all(server, key.as_deref())).await {
                Ok(Ok(said)) => said,
                Ok(Err(failure @ Failure::NotSent(_))) => return Err(failure),
                _ => (Vec::new(), endpoint.vendor),
            };
            // llama.cpp serves its one model under any name.
            let is_only = vendor == Vendor::LlamaCpp && listed.len() == 1;
            let is_it = |model: &Listed| {
                is_only || [name.clone(), format!("{name}:latest")].contains(&model.name)
            };
            let facts = listed
                .into_iter()
                .find(is_it)
                .map(|model| model.facts)
                .unwrap_or_default();
            (
                Listed {
                    name: name.clone(),
                    facts,
                    calls_tools: true,
                },
                vendor,
            )
        }
        None => {
            let (listed, vendor) = server.with_key(async |key| all(server, key).await).await?;
            let lack = if listed.is_empty() {
                "no model"
            } else {
                "no model that can call tools"
            };
            let first = listed.into_iter().find(|model| model.calls_tools);
            (
                first.ok_or_else(|| {
                    Failure::Fatal(format!(
                        "the server lists {lack}; name one with -m or /model"
                    ))
                })?,
                vendor,
            )
        }
    };
    let key = server.keys.get(None).await?;
    match vendor {
        Vendor::Ollama => {
            model.facts.context_window = ollama_window(server, &model, key.as_deref()).await
        }
        Vendor::LlamaCpp => {
            let properties = ask(server, "../props", None, key.as_deref()).await;
            let window = count(&properties, &["/default_generation_settings/n_ctx"]);
            let facts = ModelFacts {
                context_window: window,
                vision: properties["modalities"]["vision"].as_bool(),
                ..model.facts
            };
            model.facts = facts.or(model.facts);
        }
        _ => {}
    }
    Ok((model, vendor))
}

pub async fn all(server: &Server, key: Option<&str>) -> Result<(Vec<Listed>, Vendor), Failure> {
    let path = if server.endpoint.wire_api == WireApi::Messages {
        "models?limit=1000"
    } else {
        "models"
    };
    let answer = server.ask(path, None, key).await?;
    let vendor = match (server.endpoint.vendor, text(&answer["data"][0]["owned_by"])) {
        (Vendor::Other, "library") => Vendor::Ollama,
        (Vendor::Other, "llamacpp") => Vendor::LlamaCpp,
        (Vendor::Other, "organization_owner") => Vendor::LmStudio,
        (vendor, _) => vendor,
    };
    let mut listed = entries(&answer).iter().filter_map(read).collect::<Vec<_>>();
    match vendor {
        Vendor::LmStudio => listed = lm_studio(server, key).await.unwrap_or(listed),
        Vendor::Ollama => {
            for model in &mut listed {
                describe_by_ollama(server, model, key).await;
            }
        }
        _ => {}
    }
    Ok((listed, vendor))
}

/// Null if the server has no answer.
async fn ask(server: &Server, path: &str, body: Option<Value>, key: Option<&str>) -> Value {
    timeout(PATIENCE, server.ask(path, body, key))
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_default()
}

fn entries(answer: &Value) -> &[Value] {
    list(answer.get("data").unwrap_or(&answer["models"]))
}

/// Anthropic has given 0 for a limit that it does not state, and LiteLLM gives fractions.
fn count(entry: &Value, places: &[&str]) -> Option<u64> {
    places
        .iter()
        .find_map(|place| entry.pointer(place)?.as_f64().filter(|count| *count >= 1.0))
        .map(|count| count as u64)
}

fn flag(entry: &Value, places: &[&str]) -> Option<bool> {
    places
        .iter()
        .find_map(|place| entry.pointer(place)?.as_bool())
}

/// `None` where there is no such list.
fn names(words: &Value, word: &str) -> Option<bool> {
    Some(words.as_array()?.iter().any(|listed| listed == word))
}

fn read(entry: &Value) -> Option<Listed> {
    let name = ["id", "slug", "key"]
        .iter()
        .find_map(|field| entry[field].as_str())?
        .trim_start_matches("models/");
    let thinking = &entry["capabilities"]["thinking"];
    let reasoning = match (
        thinking["supported"].as_bool(),
        thinking["types"]["adaptive"]["supported"].as_bool(),
    ) {
        (_, Some(true)) => Some(Reasoning::Effort),
        (Some(true), Some(false)) => Some(Reasoning::Budget),
        (Some(false), _) => Some(Reasoning::None),
        _ => names(&entry["supported_parameters"], "reasoning").map(reasons),
    };
    let sees = || {
        MODALITIES
            .iter()
            .find_map(|place| names(entry.pointer(place)?, "image"))
    };
    let facts = ModelFacts {
        context_window: count(entry, &WINDOW),
        max_output_tokens: count(entry, &OUTPUT_LIMIT),
        vision: flag(entry, &VISION).or_else(sees),
        reasoning,
        patch: None,
        price: price(&entry["pricing"]),
    };
    let is_for_chat = !name.to_lowercase().contains("embed")
        && !text(&entry["type"]).starts_with("embedding")
        && entry["visibility"]
            .as_str()
            .is_none_or(|visibility| visibility == "list");
    let calls_tools = is_for_chat
        && flag(entry, &TOOLS).or(names(&entry["supported_parameters"], "tools")) != Some(false);
    (!name.is_empty()).then(|| Listed {
        name: name.to_owned(),
        facts,
        calls_tools,
    })
}

fn reasons(does: bool) -> Reasoning {
    if does {
        Reasoning::Effort
    } else {
        Reasoning::None
    }
}

/// OpenRouter's is for one token, as text, and is below zero for a router.
fn price(pricing: &Value) -> Option<Price> {
    let of =
        |field: &str| Dollars::try_from(pricing[field].as_str()?.parse::<f64>().ok()? * 1e6).ok();
    Some(Price {
        input: of("prompt")?,
        output: of("completion")?,
        cached: of("input_cache_read"),
        cache_write: of("input_cache_write"),
        long: None,
    })
}

/// Those that are loaded come first.
async fn lm_studio(server: &Server, key: Option<&str>) -> Option<Vec<Listed>> {
    for path in ["../api/v1/models", "../api/v0/models"] {
        let mut all = entries(&ask(server, path, None, key).await).to_vec();
        for entry in all.iter_mut().filter_map(Value::as_object_mut) {
            // That is what it could be loaded with, and seldom is.
            entry.shift_remove("max_context_length");
        }
        let mut listed: Vec<Listed> = all.iter().filter_map(read).collect();
        listed.sort_by_key(|model| model.facts.context_window.is_none());
        if !listed.is_empty() {
            return Some(listed);
        }
    }
    None
}

async fn describe_by_ollama(server: &Server, model: &mut Listed, key: Option<&str>) {
    let shown = ask(
        server,
        "../api/show",
        Some(json!({"model": model.name})),
        key,
    )
    .await;
    let can = |word| names(&shown["capabilities"], word);
    model.calls_tools = can("tools").unwrap_or(model.calls_tools);
    model.facts.vision = can("vision");
    model.facts.reasoning = can("thinking").map(reasons);
    let architecture = text(&shown["model_info"]["general.architecture"]);
    let trained = shown["model_info"][format!("{architecture}.context_length")].as_u64();
    let set = captured(r"num_ctx\s+([0-9]+)", text(&shown["parameters"]))
        .and_then(|found| found[1].parse().ok());
    let is_in_cloud =
        model.name.ends_with("cloud") || server.endpoint.base_url.host_str() == Some("ollama.com");
    model.facts.context_window = if is_in_cloud { trained } else { set };
}

/// Ollama chooses a window as it loads a model, and cuts a longer prompt without a word.
async fn ollama_window(server: &Server, model: &Listed, key: Option<&str>) -> Option<u64> {
    let running = async || {
        let loaded = ask(server, "../api/ps", None, key).await;
        let is_it = |entry: &&Value| {
            text(&entry["name"]).trim_end_matches(":latest")
                == model.name.trim_end_matches(":latest")
        };
        count(entries(&loaded).iter().find(is_it)?, &["/context_length"])
    };
    if let Some(window) = model.facts.context_window {
        return Some(window);
    } else if let Some(window) = running().await {
        return Some(window);
    }
    let _ = timeout(
        LOADING_PATIENCE,
        server.ask("../api/generate", Some(json!({"model": model.name})), key),
    )
    .await;
    running().await
}
