//! What an MCP tool gave back, as the model is given it.

use anyhow::{Result, ensure};
use rmcp::model::{CallToolResult, ContentBlock};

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
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::Image(block) => match Image::from_base64(&block.data) {
                    Ok(first) if image.is_none() => image = Some(first),
                    _ => texts.push(IMAGE_LEFT_OUT.to_owned()),
                },
                other => texts.push(serde_json::to_string(&other)?),
            }
        }
        if texts.is_empty() {
            texts.extend(result.structured_content.map(|json| json.to_string()));
        }

        let text = match texts.join("\n") {
            whole if whole.trim().is_empty() => "(no text)".to_owned(),
            whole => text::clipped(&whole, budget.0),
        };
        ensure!(result.is_error != Some(true), text);
        Ok(Self { text, image })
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
