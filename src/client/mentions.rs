//! `@file` in a message. A picture that is named so goes along with it.

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::Paths;
use crate::os::text_file;
use crate::protocol::Workspace;
use crate::protocol::model::{Image, Message};

pub fn is_image_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| {
        ["png", "jpg", "jpeg", "gif", "webp"].contains(&extension.to_lowercase().as_str())
    })
}

/// With a space after it.
pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) {
        format!("@\"{path}\" ")
    } else {
        format!("@{path} ")
    }
}

pub fn message(text: String, paths: &Paths, workspace: &Workspace) -> Result<Message> {
    let mut images = Vec::new();
    for name in mentioned_names(&text) {
        let file = paths.expand(Path::new(name), workspace.folder_here());
        if is_image_name(name) && file.exists() {
            let image = read_image(&file);
            images.push(image.with_context(|| format!("can't attach {}", file.display()))?);
        }
    }
    Ok(Message { text, images })
}

fn mentioned_names(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for (index, _) in text.match_indices('@') {
        let starts_word = index == 0 || text[..index].ends_with(char::is_whitespace);
        if starts_word {
            names.extend(name_at_start(&text[index + 1..]));
        }
    }
    names
}

fn name_at_start(text: &str) -> Option<&str> {
    if let Some(quoted) = text.strip_prefix('"') {
        return quoted.split('"').next();
    }
    let word = text.split(char::is_whitespace).next()?;
    Some(word.trim_end_matches([',', '.', '?', '!', ':', ';', ')']))
}

fn read_image(file: &Path) -> Result<Image> {
    let bytes = text_file::read_bounded(file, Image::MAX_FILE_BYTES)?;
    Image::from_bytes(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word_and_leaves_out_the_punctuation_after_it() {
        let text = "@a.png, me@b.png and @\"c d.png\" (see @é.gif).";
        assert_eq!(mentioned_names(text), ["a.png", "c d.png", "é.gif"]);
    }
}
