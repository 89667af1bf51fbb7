//! Server-sent events: bytes in any pieces, the `data` of whole events out.

use super::Failure;

/// Far above any real event, the last of which can repeat the whole reply.
const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: String,
}

impl Events {
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<String>, Failure> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            if self.line.len() + self.data.len() > MAX_EVENT_BYTES {
                return Err(Failure::Fatal(
                    "the server sent an event larger than the limit of 16 MiB".to_owned(),
                ));
            }
            if piece.ends_with(b"\n") {
                events.extend(self.end_line());
            }
        }
        Ok(events)
    }

    /// The last event, when the stream ends without the blank line after it.
    pub fn finish(&mut self) -> Vec<String> {
        self.end_line().into_iter().chain(self.end_line()).collect()
    }

    fn end_line(&mut self) -> Option<String> {
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n']);
        // llama.cpp has sent failures in a field of their own.
        if let Some(data) = line.strip_prefix("data:").or(line.strip_prefix("error:")) {
            self.data.push_str(data.trim_start());
            self.data.push('\n');
        }
        (line.is_empty() && !self.data.is_empty())
            .then(|| std::mem::take(&mut self.data).trim_end().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_however_the_bytes_are_split() {
        let stream = "\u{feff}data: é\r\n\r\n: comment\n\nevent: x\ndata:a\ndata: b\n\ndata: last"
            .as_bytes();
        for size in 1..stream.len() {
            let mut events = Events::default();
            let mut all: Vec<String> = stream
                .chunks(size)
                .flat_map(|chunk| events.push(chunk).unwrap())
                .collect();
            all.extend(events.finish());
            assert_eq!(all, ["é", "a\nb", "last"]);
        }
    }
}
