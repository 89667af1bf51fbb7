//! A session's output on disk: files named `out.OFFSET.LINE` after where each one starts.
//!
//! The first file is always kept, and of the rest only the latest few.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use crate::os;
use crate::os::entry::Folder;
use crate::protocol::session::LogPosition;

const FIRST_FILE_BYTES: u64 = 1 << 20;
const LATER_FILE_BYTES: u64 = 8 << 20;
const LATER_FILES_KEPT: usize = 4;

pub struct Writer {
    folder: Folder,
    /// The open file, and the offset at which it is full.
    current: Option<(File, u64)>,
    later_files: VecDeque<String>,
    pub position: LogPosition,
}

impl Writer {
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            current: None,
            later_files: VecDeque::new(),
            position: LogPosition::default(),
        }
    }

    /// Goes on after what is in the folder.
    pub fn reopen(folder: &Path) -> io::Result<Self> {
        let log = Log::open(folder);
        let later_files = log
            .parts
            .iter()
            .filter(|part| part.start.bytes > 0)
            .map(|part| file_name(part.start))
            .collect();
        Ok(Self {
            later_files,
            position: log.end_position(),
            ..Self::new(Folder::open(folder)?)
        })
    }

    /// Leaves a gap.
    pub fn skip_to(&mut self, position: LogPosition) {
        self.current = None;
        self.position = position;
    }

    /// What can't be written leaves a gap, so that later offsets stay true.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let written = self.write(bytes);
        self.position.bytes += bytes.len() as u64;
        self.position.lines += newlines(bytes);
        written
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (mut file, full_at) = match self.current.take() {
            Some((file, full_at)) if self.position.bytes < full_at => (file, full_at),
            _ => self.start_file()?,
        };
        file.write_all(bytes)?;
        self.current = Some((file, full_at));
        Ok(())
    }

    fn start_file(&mut self) -> io::Result<(File, u64)> {
        if self.later_files.len() >= LATER_FILES_KEPT
            && let Some(oldest) = self.later_files.pop_front()
        {
            let _ = self.folder.entry(&oldest).remove_file();
        }

        let name = file_name(self.position);
        let file = self.folder.entry(&name).open_or_create()?;
        let start = self.position.bytes;
        if start == 0 {
            return Ok((file, FIRST_FILE_BYTES));
        }
        self.later_files.push_back(name);
        Ok((file, start + LATER_FILE_BYTES))
    }
}

pub fn newlines(bytes: &[u8]) -> u64 {
    bytecount::count(bytes, b'\n') as u64
}

fn file_name(LogPosition { bytes, lines }: LogPosition) -> String {
    format!("out.{bytes}.{lines}")
}

/// The output as it stood when this was opened.
pub struct Log {
    parts: Vec<Part>,
}

struct Part {
    file: File,
    start: LogPosition,
    end: u64,
}

impl Part {
    /// `None` for a file that is not a part of the output.
    fn open(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (bytes, lines) = name.strip_prefix("out.")?.split_once('.')?;
        let start = LogPosition {
            bytes: bytes.parse().ok()?,
            lines: lines.parse().ok()?,
        };
        let file = File::open(path).ok()?;
        let end = start.bytes + file.metadata().ok()?.len();
        Some(Self { file, start, end })
    }
}

impl Log {
    pub fn open(folder: &Path) -> Self {
        let files = os::file::list(folder);
        let mut parts: Vec<Part> = files.filter_map(|path| Part::open(&path)).collect();
        parts.sort_by_key(|part| part.start.bytes);
        Self { parts }
    }

    pub fn end(&self) -> u64 {
        self.parts.last().map_or(0, |part| part.end)
    }

    pub fn end_position(&self) -> LogPosition {
        self.find_line(u64::MAX)
    }

    /// Where the output goes on, if `offset` is in a gap.
    pub fn start_after_gap(&self, offset: u64) -> Option<LogPosition> {
        self.parts
            .iter()
            .find(|part| part.end > offset)
            .map(|part| part.start)
            .filter(|start| start.bytes > offset)
    }

    /// The first unbroken stretch that is kept, at or after `offset`.
    pub fn kept_from(&self, offset: u64) -> Range<u64> {
        let mut later = self.parts.iter().filter(|part| part.end > offset);
        let Some(first) = later.next() else {
            return offset..offset;
        };
        let mut kept = offset.max(first.start.bytes)..first.end;
        for part in later {
            if part.start.bytes == kept.end {
                kept.end = part.end;
            }
        }
        kept
    }

    /// The bytes in `range`, with a remark in place of any that are no longer kept.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut next = range.start;
        let remark = |bytes: &mut Vec<u8>, missing: u64| {
            if missing > 0 {
                bytes.extend(format!("\n[{missing} bytes are no longer kept]\n").bytes());
            }
        };
        for part in &self.parts {
            let from = next.max(part.start.bytes);
            let to = range.end.min(part.end);
            let mut piece = vec![0; to.saturating_sub(from) as usize];
            let in_file = from - part.start.bytes;
            if from < to && os::file::read_at(&part.file, &mut piece, in_file).is_ok() {
                remark(&mut bytes, from - next);
                if bytes.is_empty() {
                    bytes = piece;
                } else {
                    bytes.append(&mut piece);
                }
                next = to;
            }
        }
        remark(&mut bytes, range.end.saturating_sub(next));
        bytes
    }

    /// Where the line after `lines` others starts, or the first place kept after that.
    pub fn find_line(&self, lines: u64) -> LogPosition {
        let first = self
            .parts
            .iter()
            .rposition(|part| part.start.lines < lines)
            .unwrap_or(0);
        let mut position = LogPosition::default();
        for part in &self.parts[first..] {
            let Some(wanted) = lines.checked_sub(part.start.lines + 1) else {
                return part.start;
            };
            let bytes = self.read(part.start.bytes..part.end);
            if let Some(index) = memchr::memchr_iter(b'\n', &bytes).nth(wanted as usize) {
                return LogPosition {
                    bytes: part.start.bytes + index as u64 + 1,
                    lines,
                };
            }
            position = LogPosition {
                bytes: part.end,
                lines: part.start.lines + newlines(&bytes),
            };
        }
        position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_and_the_end_are_kept_and_lines_are_found_across_files() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::new(Folder::open(folder.path()).unwrap());
        let line = |number: u64| format!("{}{number:>9}\n", " ".repeat(99_990));
        for number in 0..500 {
            writer.append(line(number).as_bytes()).unwrap();
        }
        let log = Log::open(folder.path());
        assert_eq!((log.end(), log.parts.len()), (50_000_000, 5));
        for number in [0, 3, 12, 499] {
            let kept = log.find_line(number);
            assert_eq!(kept.lines == number, number != 12);
            assert_eq!(
                log.read(kept.bytes..kept.bytes + 100_000),
                line(kept.lines).as_bytes()
            );
        }
        assert_eq!(
            log.read(2_000_000..2_000_009),
            b"\n[9 bytes are no longer kept]\n"
        );
    }
}
