//! A picture that a message names with an `@` goes along with it.

use std::path::Path;

use anyhow::{Context, Result};

use crate::config::Paths;
use crate::os::text_file;
use crate::protocol::model::{Image, Message};
use crate::protocol::{Workspace, mention};

pub fn message(text: String, paths: &Paths, workspace: &Workspace) -> Result<Message> {
    let mut images = Vec::new();
    for name in mention::image_names(&text) {
        let file = paths.expand(Path::new(name), workspace.folder_here());
        if file.exists() {
            let image = read_image(&file);
            images.push(image.with_context(|| format!("can't attach {}", file.display()))?);
        }
    }
    Ok(Message {
        images,
        ..text.into()
    })
}

fn read_image(file: &Path) -> Result<Image> {
    let bytes = text_file::read_bounded(file, Image::MAX_FILE_BYTES)?;
    Image::from_bytes(&bytes)
}
