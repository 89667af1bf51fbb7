//! A prompt as a message, and the end of its turn as a response.

use agent_client_protocol::v1::schema::{
    ContentBlock, EmbeddedResourceResource, PromptResponse, StopReason,
};
use anyhow::{Context, Result, ensure};

use crate::protocol::event::{Cause, TurnOutcome};
use crate::protocol::model::{Image, Message};
use crate::protocol::text::fenced;

pub fn message(blocks: Vec<ContentBlock>) -> Result<Message> {
    let mut parts = Vec::new();
    let mut images = Vec::new();
    for block in blocks {
        match block {
            ContentBlock::Text(block) => parts.push(block.text),
            ContentBlock::Image(block) => {
                images.push(Image::from_base64(&block.data).context("an image can't be used")?);
            }
            ContentBlock::ResourceLink(link) => {
                parts.push(format!("@{}", link.uri.trim_start_matches("file://")));
            }
            ContentBlock::Resource(block) => parts.extend(embedded(block.resource)),
            _ => {}
        }
    }

    let mut text = parts.join("\n");
    if text.trim().is_empty() {
        ensure!(!images.is_empty(), "the prompt is empty");
        text = "(an image)".to_owned();
    }
    Ok(Message {
        images,
        ..text.into()
    })
}

fn embedded(resource: EmbeddedResourceResource) -> Option<String> {
    match resource {
        EmbeddedResourceResource::TextResourceContents(file) => {
            Some(format!("{}:\n{}", file.uri, fenced("", &file.text)))
        }
        EmbeddedResourceResource::BlobResourceContents(file) => {
            Some(format!("{}:\n(not text)", file.uri))
        }
        _ => None,
    }
}

pub fn response(outcome: &TurnOutcome) -> Result<PromptResponse> {
    let reason = match outcome {
        TurnOutcome::Completed => StopReason::EndTurn,
        TurnOutcome::Interrupted => StopReason::Cancelled,
        TurnOutcome::Failed { error, cause } => stop_reason(*cause).context(error.clone())?,
    };
    Ok(PromptResponse::new(reason))
}

/// `None` where the protocol has no reason for it, and an error is the answer.
pub fn stop_reason(cause: Option<Cause>) -> Option<StopReason> {
    match cause? {
        Cause::Refusal => Some(StopReason::Refusal),
        Cause::OutputLimit => Some(StopReason::MaxTokens),
        Cause::MaxSteps | Cause::Repetition => Some(StopReason::MaxTurnRequests),
        Cause::MaxCost | Cause::OutputSchema | Cause::Other => None,
    }
}
