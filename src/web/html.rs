//! A page's own content, as Markdown.

use anyhow::{Context, Result, ensure};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::{Element, HtmlToMarkdown};
use url::Url;

/// Browsers have the same limit.
const MAX_DEPTH: usize = 512;
const NOT_CONTENT: [&str; 10] = [
    "script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "button", "img",
];

pub fn as_markdown(html: &str, url: &Url) -> Result<String> {
    let base = url.clone();
    let converter = HtmlToMarkdown::builder()
        .skip_tags(NOT_CONTENT.into())
        .add_handler(
            vec!["a"],
            move |handlers: &dyn Handlers, element: &Element| Some(link(handlers, element, &base)),
        )
        .build();
    let tree = converter
        .html_to_tree(html)
        .context("its HTML can't be read")?;
    check_depth(tree.root())?;
    Ok(converter.convert(&tree)?)
}

/// The converter recurses.
fn check_depth(root: Node) -> Result<()> {
    let mut pending = vec![(root, 0)];
    while let Some((node, depth)) = pending.pop() {
        ensure!(
            depth <= MAX_DEPTH,
            "its HTML is nested more than {MAX_DEPTH} deep; download it with a command"
        );
        pending.extend(node.first_child().map(|child| (child, depth + 1)));
        pending.extend(node.next_sibling().map(|sibling| (sibling, depth)));
    }
    Ok(())
}

/// With a whole address, which the model can fetch as it is.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> HandlerResult {
    let text = handlers
        .walk_children(element.node, element.context)
        .content;
    let href = element
        .node
        .attr("href")
        .filter(|href| !href.starts_with('#'));
    match href.and_then(|href| base.join(&href).ok()) {
        Some(url) if url.scheme().starts_with("http") && !text.trim().is_empty() => {
            format!("[{}]({url})", text.trim()).into()
        }
        _ => text.into(),
    }
}
