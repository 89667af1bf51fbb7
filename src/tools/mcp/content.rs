//! What an MCP server gave back, as the model is given it.

use anyhow::{Result, ensure};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::protocol::model::Image;
use crate::protocol::text;
use crate::protocol::tool::Outcome;
use crate::session::Budget;
use crate::tools::tool::Answer;

const IMAGE_LEFT_OUT: &str =
    "[an image is left out: it is not the first, is too large, or can't be read]";

pub struct Content {
    text: String,
    image: Option<Image>,
}

impl Content {
    /// A result that the server marks as an error is one.
    pub fn of(result: CallToolResult, budget: Budget) -> Result<Self> {
        let mut texts = Vec::new();
        let mut image = None;
        for block in result.content {
            match block {
                ContentBlock::Image(block) => match Image::from_base64(&block.data) {
                    Ok(first) if image.is_none() => image = Some(first),
                    _ => texts.push(IMAGE_LEFT_OUT.to_owned()),
                },
                other => texts.push(text_of(&other)),
            }
        }
        if texts.is_empty() {
            texts.extend(result.structured_content.map(|json| json.to_string()));
        }

        let text = joined(&texts, budget);
        ensure!(result.is_error != Some(true), text);
        Ok(Self { text, image })
    }

    pub fn of_resource(parts: &[ResourceContents], budget: Budget) -> Self {
        let image = parts.iter().find_map(|part| match part {
            ResourceContents::BlobResourceContents { blob, .. } => Image::from_base64(blob).ok(),
            _ => None,
        });
        let texts: Vec<String> = parts.iter().map(text_of_resource).collect();
        let text = joined(&texts, budget);
        Self { text, image }
    }
}

pub fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Resource(block) => text_of_resource(&block.resource),
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

fn text_of_resource(part: &ResourceContents) -> String {
    match part {
        ResourceContents::TextResourceContents { text, .. } => text.clone(),
        _ => "[a resource that is not text]".to_owned(),
    }
}

fn joined(texts: &[String], budget: Budget) -> String {
    match texts.join("\n") {
        whole if whole.trim().is_empty() => "(no text)".to_owned(),
        whole => text::clipped(&whole, budget.0),
    }
}

impl Answer for Content {
    fn text(&self) -> String {
        self.text.clone()
    }

    fn image(&self) -> Option<Image> {
        self.image.clone()
    }

    fn outcome(&self) -> Outcome {
        Outcome::Text
    }
}
