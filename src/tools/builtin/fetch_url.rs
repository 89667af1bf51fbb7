use std::rc::Rc;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::text;
use crate::protocol::tool::{Action, Heading};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::files::JobFailed;
use crate::tools::tool::{Situation, Tool, Trait};
use crate::web::Fetched;

pub struct FetchUrl;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    url: String,
    /// Of a long text, from 1.
    page: Option<usize>,
}

impl Tool for FetchUrl {
    const NAME: &str = "fetch_url";
    const DESCRIPTION: &str = "Gets a web page as readable text.";
    const TRAITS: &[Trait] = &[];

    type Arguments = Arguments;
    type Answer = String;

    fn offer(spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        situation.orchestrator.can_reach_hosts().then_some(spec)
    }

    fn heading(arguments: &Arguments) -> Heading {
        let page = arguments.page.filter(|page| *page > 1);
        let page = page.map_or(String::new(), |page| format!(" (page {page})"));
        Heading::new(
            Action::Other,
            "Fetch",
            text::one_line(&arguments.url, 200) + &page,
        )
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<String> {
        let number = arguments.page.unwrap_or(1).max(1);
        let url = match arguments.url.trim() {
            url if url.contains("://") => url.to_owned(),
            bare => format!("https://{bare}"),
        };
        let last = context.kit().last_fetched.borrow().clone();
        let fetched = match last {
            Some((last_url, fetched)) if last_url == url && number > 1 => fetched,
            _ => fetch(url, context).await?,
        };

        let pages = pages(&fetched.text, context.budget(None).0);
        let count = pages.len();
        let page = pages.get(number - 1);
        let page = page.with_context(|| format!("it has only {}", text::count(count, "page")))?;
        let place = match count {
            1 => String::new(),
            _ => format!(", page {number} of {count}"),
        };
        Ok(format!("{}{place}:\n{page}", fetched.url))
    }
}

async fn fetch(url: String, context: &Context) -> Result<Rc<Fetched>> {
    let jobs = context.orchestrator().file_jobs();
    let result = jobs.fetch(&url, context.call()).await?;
    let fetched = result
        .answer
        .map_err(|reason| JobFailed::new(reason, result.receipts));
    let fetched = Rc::new(fetched?);
    context
        .kit()
        .last_fetched
        .replace(Some((url, Rc::clone(&fetched))));
    Ok(fetched)
}

/// Each ends with a line where that wastes less than half of it. There is always one.
fn pages(mut rest: &str, max_bytes: usize) -> Vec<&str> {
    let max_bytes = max_bytes.max(64);
    let mut pages = Vec::new();
    while rest.len() > max_bytes {
        let most = text::head(rest, max_bytes);
        let line_end = most.rfind('\n').filter(|end| *end > max_bytes / 2);
        let (page, after) = rest.split_at(line_end.map_or(most.len(), |end| end + 1));
        pages.push(page);
        rest = after;
    }
    pages.push(rest);
    pages
}
