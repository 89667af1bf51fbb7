//! A page's own content, as Markdown.

use anyhow::{Context, Result, ensure};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::Options;
use htmd::{Element, HtmlToMarkdown};
use url::Url;

/// Browsers have the same limit.
const MAX_DEPTH: usize = 512;
/// About the bytes that the converter writes for margins and links, which take it under a second.
const MAX_WORK: usize = 200_000_000;
const NOT_CONTENT: [&str; 10] = [
    "script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "button", "img",
];

pub fn as_markdown(html: &str, url: &Url) -> Result<String> {
    let base = url.clone();
    let converter = HtmlToMarkdown::builder()
        // One long cell would make every row as long.
        .options(Options {
            pad_table_cells: false,
            ..Options::default()
        })
        .skip_tags(NOT_CONTENT.into())
        .add_handler(
            vec!["a"],
            move |handlers: &dyn Handlers, element: &Element| Some(link(handlers, element, &base)),
        )
        .build();
    let checked_tree = |html| -> Result<_> {
        let tree = converter
            .html_to_tree(html)
            .context("its HTML can't be read")?;
        check_shape(tree.root(), url)?;
        Ok(tree)
    };
    for start in starts_with_many_open_tags(html) {
        checked_tree(start)?;
    }
    Ok(converter.convert(&checked_tree(html)?)?)
}

/// Parsing a tag takes time for each that is open, so a page that is too deep is best refused by its
/// start. Only the parser knows which tags close by themselves. Each start has twice the last one's.
fn starts_with_many_open_tags(html: &str) -> impl Iterator<Item = &str> {
    let (mut open, mut many) = (0usize, 4 * MAX_DEPTH);
    html.match_indices('<').filter_map(move |(index, _)| {
        let closes = html[index..].starts_with("</");
        open = if closes {
            open.saturating_sub(1)
        } else {
            open + 1
        };
        (open > many).then(|| {
            many *= 2;
            &html[..index]
        })
    })
}

/// The converter recurses, and writes each line again for every quote or list around it, with the
/// margins of those inside. And a short link becomes as long as the page's address.
fn check_shape(root: Node, url: &Url) -> Result<()> {
    let mut pending = vec![(root, 0, 0)];
    let mut work = 0;
    while let Some((node, depth, margins)) = pending.pop() {
        ensure!(
            depth <= MAX_DEPTH,
            "its HTML is nested more than {MAX_DEPTH} deep; download it with a command"
        );
        let lines = 1 + node.text().map_or(0, |text| text.matches('\n').count());
        work += lines * margins * margins;
        if node.tag_name() == Some("a") {
            work += 4 * url.as_str().len();
        }
        ensure!(
            work <= MAX_WORK,
            "it would be too long as text; download it with a command"
        );

        let inner = margins + usize::from(matches!(node.tag_name(), Some("blockquote" | "li")));
        pending.extend(node.first_child().map(|child| (child, depth + 1, inner)));
        pending.extend(node.next_sibling().map(|sibling| (sibling, depth, margins)));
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
