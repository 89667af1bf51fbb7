//! `@file` in a message. A picture that is named so goes along with it.

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::{Paths, Workspace};
use crate::os::text_file;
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

pub fn message(text: String, paths: &Paths, workspace: &Path) -> Result<Message> {
    let starts = text.match_indices('@').filter(|(index, _)| {
        text[..*index]
            .chars()
            .next_back()
            .is_none_or(char::is_whitespace)
    });
    let names = starts.filter_map(|(index, _)| match text[index + 1..].strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => text[index + 1..]
            .split(char::is_whitespace)
            .next()
            .map(|name| name.trim_end_matches([',', '.', '?', '!', ':', ';', ')'])),
    });
    let files = names
        .filter(|name| is_image_name(name))
        .map(|name| paths.expand(Path::new(name), Workspace::folder_here(workspace)))
        .filter(|file| file.exists());
    let read = |file: std::path::PathBuf| {
        let failed = || format!("can't attach {}", file.display());
        Image::from_bytes(
            &text_file::read_bounded(&file, Image::MAX_FILE_BYTES).with_context(failed)?,
        )
        .with_context(failed)
    };
    Ok(Message {
        images: files.map(read).collect::<Result<_>>()?,
        text,
    })
}
