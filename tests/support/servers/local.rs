//! Ollama, LM Studio and llama.cpp.

use serde_json::{Value, json};

use super::{Checked, Server, images, require, text};

/// In the order of the list, which is that of the last download.
const OLLAMA_MODELS: [(&str, &[&str]); 4] = [
    ("minilm:latest", &["embedding"]),
    ("chatter:1b", &["completion"]),
    ("thinker:8b", &["completion", "tools", "thinking"]),
    ("seer:12b", &["completion", "tools", "vision"]),
];

fn ollama_abilities(body: &Value) -> &'static [&'static str] {
    OLLAMA_MODELS
        .iter()
        .find(|(name, _)| body["model"] == *name)
        .map_or(&[], |(_, abilities)| abilities)
}

pub fn describe(
    server: Server,
    path: &str,
    body: &Value,
    loaded: &mut Vec<String>,
) -> Option<Value> {
    Some(match (server, path) {
        // https://github.com/ollama/ollama, in `docs/openapi.yaml` and `docs/context-length.mdx`
        (Server::Ollama, "/v1/models") => {
            json!({
                "data": OLLAMA_MODELS.map(|(name, _)| json!({"id": name, "owned_by": "library"})),
            })
        }
        (Server::Ollama, "/api/show") => json!({
            "capabilities": ollama_abilities(body),
            "model_info": {"general.architecture": "llama", "llama.context_length": 131_072},
            "parameters": if body["model"] == "seer:12b" { "num_ctx                        65536" } else { "" },
        }),
        (Server::Ollama, "/api/generate") => {
            loaded.push(text(&body["model"]).to_owned());
            json!({"done": true})
        }
        (Server::Ollama, "/api/ps") => {
            json!({
                "models": loaded.iter().map(|name| json!({
                    "name": name,
                    "context_length": 8192,
                })).collect::<Vec<_>>(),
            })
        }
        // https://github.com/lmstudio-ai/docs, in `1_developer/2_rest/list.md`
        (Server::LmStudio, "/v1/models") => {
            json!({"data": [{"id": "minilm"}, {"id": "idle-model"}, {"id": "loaded-model"}]})
        }
        (Server::LmStudio, "/api/v1/models") => {
            let abilities = json!({"vision": false, "trained_for_tool_use": true});
            json!({"models": [
                {
                    "key": "minilm",
                    "type": "embedding",
                    "loaded_instances": [{"config": {"context_length": 512}}],
                },
                {
                    "key": "idle-model",
                    "type": "llm",
                    "max_context_length": 262_144,
                    "loaded_instances": [],
                    "capabilities": abilities,
                },
                {
                    "key": "loaded-model",
                    "type": "llm",
                    "max_context_length": 262_144,
                    "loaded_instances": [{"config": {"context_length": 24_000}}],
                    "capabilities": abilities,
                },
            ]})
        }
        // As llama-server itself answers.
        (Server::LlamaCpp, "/v1/models") => {
            json!({
                "data": [
                    {"id": "model.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 131_072}},
                ],
            })
        }
        (Server::LlamaCpp, "/props") => {
            json!({
                "default_generation_settings": {"n_ctx": 20_480},
                "modalities": {"vision": false},
            })
        }
        _ => return None,
    })
}

pub fn check(server: Server, body: &Value) -> Checked {
    let has_images = !images(body).is_empty();
    match server {
        Server::Ollama => {
            let can = |ability| ollama_abilities(body).contains(&ability);
            // https://github.com/sigoden/aichat/issues/1375
            require(
                can("tools") || body["tools"].is_null(),
                400,
                format!("{} does not support tools", body["model"]),
            )?;
            // https://github.com/ollama/ollama/issues/14820
            require(
                can("thinking") || body["reasoning_effort"].is_null(),
                400,
                format!("{} does not support thinking", body["model"]),
            )?;
            // https://github.com/dottxt-ai/outlines/issues/1892
            require(
                can("vision") || !has_images,
                400,
                "Multimodal data provided, but model does not support multimodal requests.",
            )
        }
        // https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/908
        Server::LmStudio => require(
            !has_images,
            400,
            "Model does not support images. Please use a model that does.",
        ),
        // https://github.com/ggml-org/llama.cpp/issues/15377
        _ => require(
            !has_images,
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
    }
}
