//! An image for a model, at a size that every server takes.

use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use serde::{Deserialize, Serialize};

/// The Messages API takes no longer side once a request holds more than 20 images.
const MAX_SIDE_PIXELS: u32 = 2000;
/// 5 MB once it is encoded, which is the least that a hosted API takes.
const MAX_SENT_BYTES: usize = 3750 << 10;
const FORMATS: [ImageFormat; 4] = [
    ImageFormat::Png,
    ImageFormat::Jpeg,
    ImageFormat::Gif,
    ImageFormat::WebP,
];

#[derive(Debug, Clone, PartialEq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub const MAX_FILE_BYTES: u64 = 16 << 20;

    /// Whether the bytes start as a format that models read.
    pub fn is_one(bytes: &[u8]) -> bool {
        format_of(bytes).is_some()
    }

    /// Scales it down if it has to.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let format = format_of(bytes).context("it is not a PNG, JPEG, GIF or WebP image");
        let reader = |format| ImageReader::with_format(Cursor::new(bytes), format);
        // A header that can't be read here is left to the server to judge.
        let (width, height) = format_of(bytes)
            .and_then(|format| reader(format).into_dimensions().ok())
            .unwrap_or_default();
        if width.max(height) <= MAX_SIDE_PIXELS && bytes.len() <= MAX_SENT_BYTES {
            return Ok(Self::encoded(format?, bytes));
        }
        format.and_then(|format| scaled(reader(format))).context(
            "it is past the limit of 3750 KiB or 2000 pixels a side, and can't be scaled down",
        )
    }

    pub fn from_base64(encoded: &str) -> Result<Self> {
        let bytes = STANDARD.decode(encoded)?;
        ensure!(
            bytes.len() as u64 <= Self::MAX_FILE_BYTES,
            "it is larger than the limit of 16 MiB"
        );
        Self::from_bytes(&bytes)
    }

    fn encoded(format: ImageFormat, bytes: &[u8]) -> Self {
        Self {
            media_type: format.to_mime_type().to_owned(),
            base64: STANDARD.encode(bytes),
        }
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes)
        .ok()
        .filter(|format| FORMATS.contains(format))
}

fn scaled(reader: ImageReader<Cursor<&[u8]>>) -> Result<Image> {
    let mut decoder = reader.into_decoder()?;
    // A few bytes of header can ask for any amount of memory.
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    if picture.width().max(picture.height()) > MAX_SIDE_PIXELS {
        picture = picture.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
    }
    picture.apply_orientation(orientation);
    // PNG keeps a screenshot's text sharp. A photograph fits only as JPEG.
    let mut png = Cursor::new(Vec::new());
    picture.write_to(&mut png, ImageFormat::Png)?;
    if png.get_ref().len() <= MAX_SENT_BYTES {
        return Ok(Image::encoded(ImageFormat::Png, png.get_ref()));
    }
    let mut jpeg = Cursor::new(Vec::new());
    picture.into_rgb8().write_to(&mut jpeg, ImageFormat::Jpeg)?;
    Ok(Image::encoded(ImageFormat::Jpeg, jpeg.get_ref()))
}
