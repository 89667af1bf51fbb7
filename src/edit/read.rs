//! A file's lines, numbered, or its picture.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::document::{Document, UNREADABLE};
use super::seen::Lines;
use super::{Done, MAX_FILE_BYTES, digest};
use crate::os::{self, text_file};
use crate::protocol::model::Image;
use crate::protocol::text;

const MAX_LINE_BYTES: usize = 2000;

pub fn read(path: &Path, first_line: usize, max_lines: usize, max_bytes: usize) -> Result<Done> {
    let path = os::resolve(path);
    let failed = || format!("cannot read '{}'", path.display());
    let bytes = text_file::read_bounded(&path, MAX_FILE_BYTES).with_context(failed)?;
    let image = Image::is_one(&bytes)
        .then(|| Image::from_bytes(&bytes))
        .transpose()
        .with_context(failed)?;
    let mut unshown = Vec::new();
    let text = match &image {
        Some(image) => format!("An {} of {} bytes.", image.media_type, bytes.len()),
        None => {
            let document = Document::decode(&bytes).with_context(failed)?;
            let page = Page::of(&document.text, first_line.max(1), max_lines, max_bytes);
            unshown = page.unshown();
            encoding_remark(&document).unwrap_or_default() + &page.into_text()
        }
    };
    Ok(Done::Read {
        digest: digest(&bytes),
        path,
        text,
        image,
        unshown,
    })
}

fn encoding_remark(document: &Document) -> Option<String> {
    let first = document
        .text
        .find(UNREADABLE)
        .filter(|_| document.has_unreadable_bytes())?;
    let line = document.text[..first].matches('\n').count() + 1;
    Some(format!(
        "(the file is not UTF-8: from line {line} on, {UNREADABLE} stands for bytes that can't \
         be read. If it has another encoding, read it with iconv)\n"
    ))
}

/// The lines that one read shows.
struct Page {
    numbered: String,
    shown: Lines,
    /// The lines that were too long.
    cut: Vec<usize>,
    total: usize,
}

impl Page {
    fn of(text: &str, first: usize, max_lines: usize, max_bytes: usize) -> Self {
        let total = text.split_terminator('\n').count();
        let mut page = Self {
            numbered: String::new(),
            shown: first..first,
            cut: Vec::new(),
            total,
        };
        let max_line_bytes = if max_lines == 1 {
            max_bytes
        } else {
            MAX_LINE_BYTES
        };
        for line in text
            .split_terminator('\n')
            .skip(first - 1)
            .take(max_lines.max(1))
        {
            let number = page.shown.end;
            let kept = text::head(line, max_line_bytes);
            if !page.numbered.is_empty() && page.numbered.len() + kept.len() > max_bytes {
                break;
            }
            let _ = write!(page.numbered, "{number}\t{kept}");
            if kept.len() < line.len() {
                let way = if max_lines == 1 {
                    "use a command"
                } else {
                    "read this line with limit=1"
                };
                let _ = write!(
                    page.numbered,
                    " [… {} more bytes; {way}]",
                    line.len() - kept.len()
                );
                page.cut.push(number);
            }
            page.numbered.push('\n');
            page.shown.end += 1;
        }
        page
    }

    fn unshown(&self) -> Vec<Lines> {
        let end = self.total + 1;
        let cut = self.cut.iter().map(|line| *line..line + 1);
        let all = std::iter::once(1..self.shown.start.min(end))
            .chain(cut)
            .chain(Some(self.shown.end..end));
        all.filter(|lines| !lines.is_empty()).collect()
    }

    fn into_text(self) -> String {
        let Self {
            numbered,
            shown: Lines {
                start: first,
                end: next,
            },
            total,
            ..
        } = self;
        match total {
            0 => "(the file is empty)".to_owned(),
            _ if first > total => format!("(the file has only {})", text::count(total, "line")),
            _ if next <= total => {
                format!(
                    "{numbered}(lines {first} to {} of {total}; go on with offset={next})",
                    next - 1
                )
            }
            _ => numbered,
        }
    }
}
