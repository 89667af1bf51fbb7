//! The copies in a take's folder, each named by its stamp.

use std::collections::HashMap;
use std::io::{self, Read};

use super::state::{Stamp, read_small};
use super::{Room, Unkept};
use crate::os::entry::{Entry, Folder};
use crate::os::process::{self, Use};
use crate::protocol::changes::Author;

const UNFINISHED: &str = "unfinished";

pub(super) struct Copies {
    folder: Folder,
    author: Author,
    kept: HashMap<Stamp, Form>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// The file itself, under a second name.
    Link,
    Copy,
}

/// What is about to happen to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It loses its last name.
    Ends,
    LivesOn,
}

impl Copies {
    pub fn new(folder: Folder, author: Author) -> Self {
        Self {
            folder,
            author,
            kept: HashMap::new(),
        }
    }

    pub fn keep(
        &mut self,
        source: &Entry,
        stamp: Stamp,
        fate: Fate,
        room: &mut Room,
    ) -> Result<(), Unkept> {
        match self.kept.get(&stamp) {
            // The call that was to remove it has failed, and this one could write through the link.
            Some(Form::Link) if fate == Fate::LivesOn => {}
            Some(_) => return Ok(()),
            None if !room.take(stamp.bytes, &self.author)? => return Err(Unkept::OverLimit),
            None => {}
        }

        let name = stamp.file_name();
        let target = self.folder.entry(&name);
        let file = source.open_to_read();
        // One that can't be read can be kept in no other way.
        let is_out_of_reach = |file| process::is_unused(file, Use::Any) == Some(true);
        let can_link = fate == Fate::Ends && file.as_ref().map_or(true, is_out_of_reach);
        let form = if can_link && source.link_as(&target).is_ok() {
            Ok(Form::Link)
        } else {
            file.and_then(|file| self.copy(file.take(stamp.bytes), &target))
        };
        let form = form.inspect_err(|_| room.give_back(stamp.bytes))?;
        self.kept.insert(stamp, form);
        Ok(())
    }

    /// Where the file system can, this shares the blocks.
    fn copy(&self, mut source: impl Read, target: &Entry) -> io::Result<Form> {
        let unfinished = self.folder.entry(UNFINISHED);
        let copied = io::copy(&mut source, &mut unfinished.create()?)
            .and_then(|_| unfinished.rename_to(target));
        if copied.is_err() {
            let _ = unfinished.remove_file();
        }
        copied.map(|()| Form::Copy)
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        self.kept.contains_key(&stamp)
    }

    pub fn read(&self, stamp: Stamp) -> io::Result<Vec<u8>> {
        read_small(self.folder.entry(&stamp.file_name()).open_to_read()?)
    }

    pub fn discard(&mut self, stamp: Stamp, room: &mut Room) {
        if self.kept.remove(&stamp).is_some() {
            let _ = self.folder.entry(&stamp.file_name()).remove_file();
            room.give_back(stamp.bytes);
        }
    }
}
