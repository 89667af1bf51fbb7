//! What servers say of their models. No two say it in the same words.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::server::Server;
use super::{Failure, captured, list, text};
use crate::config::presets::Vendor;
use crate::config::{Dollars, ModelFacts, Price, Reasoning, WireApi};

/// A server that is slower than this to describe a model is taken to have said nothing.
const TIMEOUT: Duration = Duration::from_secs(5);
/// The first request would wait as long.
const LOADING_TIMEOUT: Duration = Duration::from_secs(300);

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
    let (mut model, vendor) = match &server.endpoint.model {
        Some(name) => find_named(server, name).await?,
        None => first_that_calls_tools(server).await?,
    };

    // These servers load a model with a window that their list does not show.
    let key = server.keys.get(None).await?;
    let key = key.as_deref();
    match vendor {
        Vendor::Ollama => model.facts.context_window = ollama_window(server, &model, key).await,
        Vendor::LlamaCpp => model.facts = llama_cpp_facts(server, key).await.or(model.facts),
        _ => {}
    }
    Ok((model, vendor))
}

/// A server that does not list it may still serve it, so then nothing is known of it.
async fn find_named(server: &Server, name: &str) -> Result<(Listed, Vendor), Failure> {
    let key = server.keys.get(None).await?;
    let (listed, vendor) = match timeout(TIMEOUT, all(server, key.as_deref())).await {
        Ok(Ok(said)) => said,
        Ok(Err(failure @ Failure::NotSent(_))) => return Err(failure),
        _ => (Vec::new(), server.endpoint.vendor),
    };

    // llama.cpp serves its one model under any name.
    let is_only = vendor == Vendor::LlamaCpp && listed.len() == 1;
    let tagged = format!("{name}:latest");
    let found = listed
        .into_iter()
        .find(|model| is_only || model.name == name || model.name == tagged);

    let model = Listed {
        name: name.to_owned(),
        facts: found.map(|model| model.facts).unwrap_or_default(),
        calls_tools: true,
    };
    Ok((model, vendor))
}

async fn first_that_calls_tools(server: &Server) -> Result<(Listed, Vendor), Failure> {
    let (listed, vendor) = server.with_key(async |key| all(server, key).await).await?;
    let lack = if listed.is_empty() {
        "no model"
    } else {
        "no model that can call tools"
    };
    match listed.into_iter().find(|model| model.calls_tools) {
        Some(model) => Ok((model, vendor)),
        None => Err(Failure::Fatal(format!(
            "the server lists {lack}; name one with -m or /model"
        ))),
    }
}

async fn llama_cpp_facts(server: &Server, key: Option<&str>) -> ModelFacts {
    let properties = ask(server, "../props", None, key).await;
    ModelFacts {
        context_window: count(&properties, &["/default_generation_settings/n_ctx"]),
        vision: properties["modalities"]["vision"].as_bool(),
        ..ModelFacts::default()
    }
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
    timeout(TIMEOUT, server.ask(path, body, key))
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
fn includes(words: &Value, word: &str) -> Option<bool> {
    Some(words.as_array()?.iter().any(|listed| listed == word))
}

fn read(entry: &Value) -> Option<Listed> {
    let name = ["id", "slug", "key"]
        .iter()
        .find_map(|field| entry[field].as_str())?
        .trim_start_matches("models/");
    if name.is_empty() {
        return None;
    }

    let sees = || {
        MODALITIES
            .iter()
            .find_map(|place| includes(entry.pointer(place)?, "image"))
    };
    let facts = ModelFacts {
        context_window: count(entry, &WINDOW),
        max_output_tokens: count(entry, &OUTPUT_LIMIT),
        vision: flag(entry, &VISION).or_else(sees),
        reasoning: reasoning(entry),
        patch: None,
        price: price(&entry["pricing"]),
    };
    Some(Listed {
        name: name.to_owned(),
        facts,
        calls_tools: may_call_tools(name, entry),
    })
}

fn reasoning(entry: &Value) -> Option<Reasoning> {
    let thinking = &entry["capabilities"]["thinking"];
    let thinks = thinking["supported"].as_bool();
    let is_adaptive = thinking["types"]["adaptive"]["supported"].as_bool();
    match (thinks, is_adaptive) {
        (_, Some(true)) => Some(Reasoning::Effort),
        (Some(true), Some(false)) => Some(Reasoning::Budget),
        (Some(false), _) => Some(Reasoning::None),
        _ => includes(&entry["supported_parameters"], "reasoning").map(effort_or_none),
    }
}

fn may_call_tools(name: &str, entry: &Value) -> bool {
    let is_for_embeddings =
        name.to_lowercase().contains("embed") || text(&entry["type"]).starts_with("embedding");
    let is_hidden = entry["visibility"]
        .as_str()
        .is_some_and(|visibility| visibility != "list");
    let stated = flag(entry, &TOOLS).or(includes(&entry["supported_parameters"], "tools"));
    !is_for_embeddings && !is_hidden && stated != Some(false)
}

fn effort_or_none(thinks: bool) -> Reasoning {
    if thinks {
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
    let question = json!({"model": model.name});
    let shown = ask(server, "../api/show", Some(question), key).await;

    let can = |word| includes(&shown["capabilities"], word);
    model.calls_tools = can("tools").unwrap_or(model.calls_tools);
    model.facts.vision = can("vision");
    model.facts.reasoning = can("thinking").map(effort_or_none);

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
    if let Some(window) = model.facts.context_window {
        return Some(window);
    }
    if let Some(window) = loaded_window(server, &model.name, key).await {
        return Some(window);
    }

    // A request with no prompt only loads the model.
    let load = server.ask("../api/generate", Some(json!({"model": model.name})), key);
    let _ = timeout(LOADING_TIMEOUT, load).await;
    loaded_window(server, &model.name, key).await
}

async fn loaded_window(server: &Server, name: &str, key: Option<&str>) -> Option<u64> {
    let loaded = ask(server, "../api/ps", None, key).await;
    let name = name.trim_end_matches(":latest");
    let entry = entries(&loaded)
        .iter()
        .find(|entry| text(&entry["name"]).trim_end_matches(":latest") == name)?;
    count(entry, &["/context_length"])
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(answer: &Value) {
    for entry in entries(answer) {
        read(entry);
    }
}
