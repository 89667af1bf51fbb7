//! Images from the clipboard, which no terminal pastes.

use std::collections::VecDeque;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;

use crate::os::block_on;
use crate::protocol::model::Image;

/// The interface stands still meanwhile.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_KEPT: usize = 20;

const FROM_MACOS: &str = "ObjC.import('AppKit'); \
    const tiff = $.NSImage.alloc.initWithPasteboard($.NSPasteboard.generalPasteboard).TIFFRepresentation; \
    const png = $.NSBitmapImageRep.imageRepWithData(tiff).representationUsingTypeProperties(4, $()); \
    void $.NSFileHandle.fileHandleWithStandardOutput.writeData(png)";
const FROM_WINDOWS: &str = "$bytes = New-Object IO.MemoryStream; \
    (Get-Clipboard -Format Image).Save($bytes, [Drawing.Imaging.ImageFormat]::Png); \
    $bytes.WriteTo([Console]::OpenStandardOutput())";
/// Each prints the clipboard's image, on a system that has it.
const READERS: [(&str, &[&str]); 4] = [
    ("wl-paste", &["--no-newline", "--type", "image"]),
    (
        "xclip",
        &["-selection", "clipboard", "-t", "image/png", "-o"],
    ),
    ("osascript", &["-l", "JavaScript", "-e", FROM_MACOS]),
    ("powershell.exe", &["-NoProfile", "-Command", FROM_WINDOWS]),
];

/// The latest that were pasted. One goes with a message that has its mark.
#[derive(Default)]
pub struct Pasted {
    images: VecDeque<(String, Image)>,
    count: usize,
}

impl Pasted {
    /// Gives its mark, for the draft.
    pub fn add(&mut self, image: Image) -> String {
        self.count += 1;
        let mark = format!("[Image {}]", self.count);
        if self.images.len() == MAX_KEPT {
            self.images.pop_front();
        }
        self.images.push_back((mark.clone(), image));
        mark + " "
    }

    pub fn marked_in(&self, text: &str) -> impl Iterator<Item = Image> {
        let marked = self
            .images
            .iter()
            .filter(move |(mark, _)| text.contains(mark));
        marked.map(|(_, image)| image.clone())
    }
}

pub fn image() -> Result<Image> {
    let bytes = block_on(async {
        let bytes = tokio::time::timeout(TIME_LIMIT, read()).await;
        bytes.context("the clipboard does not answer")?
    })?;
    Image::from_bytes(&bytes).context("the clipboard's image can't be used")
}

async fn read() -> Result<Vec<u8>> {
    let mut has_reader = false;
    for (program, arguments) in READERS {
        let started = tokio::process::Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        let Ok(mut child) = started else { continue };
        has_reader = true;

        let mut bytes = Vec::new();
        let stdout = child.stdout.take().context("its output is closed")?;
        stdout
            .take(Image::MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .await?;
        if bytes.len() as u64 > Image::MAX_FILE_BYTES {
            bail!(
                "the clipboard's image is larger than the limit of {} MiB",
                Image::MAX_FILE_BYTES >> 20
            );
        }
        if Image::is_one(&bytes) {
            return Ok(bytes);
        }
    }
    match has_reader {
        true => bail!("the clipboard holds no image. Text is pasted with your terminal's own key"),
        false => {
            bail!("reading the clipboard needs wl-clipboard or xclip; or name the image with @FILE")
        }
    }
}
