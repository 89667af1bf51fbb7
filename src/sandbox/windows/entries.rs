//! Adding entries to an access control list and removing them, with all others kept as they are.

const HEAD_BYTES: usize = 8;
/// An entry's type, flags, length and rights, which its identifier follows.
const ENTRY_HEAD_BYTES: usize = 8;
const ALLOWS: u8 = 0;
const FOR_FILES_AND_FOLDERS_INSIDE: u8 = 0b11;
const INHERITED: u8 = 0x10;

pub struct List {
    revision: u8,
    entries: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub struct Allowance<'a> {
    pub sid: &'a [u8],
    pub rights: u32,
    /// To what is made inside the folder.
    pub passes_down: bool,
    pub is_inherited: bool,
}

fn number_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?).into())
}

fn allowed_sid(entry: &[u8]) -> Option<&[u8]> {
    entry.get(ENTRY_HEAD_BYTES..).filter(|_| entry[0] == ALLOWS)
}

impl List {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.get(HEAD_BYTES..number_at(bytes, 2)?)?;
        let mut next = |_| {
            let length = number_at(rest, 2).filter(|length| *length >= 4)?;
            Some(rest.split_off(..length)?.to_vec())
        };
        let entries = (0..number_at(bytes, 4)?)
            .map(&mut next)
            .collect::<Option<_>>()?;
        let revision = bytes[0];
        Some(Self { revision, entries })
    }

    /// `None` if it has grown past the 64 KiB that a list can have.
    pub fn to_bytes(&self) -> Option<Vec<u8>> {
        let entries = self.entries.concat();
        let length = u16::try_from(HEAD_BYTES + entries.len()).ok()?;
        let head = [self.revision.into(), length, self.entries.len() as u16, 0];
        Some(
            head.into_iter()
                .flat_map(u16::to_le_bytes)
                .chain(entries)
                .collect(),
        )
    }

    pub fn allows(&self, is_meant: impl Fn(&[u8]) -> bool) -> bool {
        self.entries
            .iter()
            .filter_map(|entry| allowed_sid(entry))
            .any(is_meant)
    }

    /// Tells whether there were any.
    pub fn remove(&mut self, is_meant: impl Fn(&[u8]) -> bool) -> bool {
        let count = self.entries.len();
        self.entries
            .retain(|entry| !allowed_sid(entry).is_some_and(&is_meant));
        self.entries.len() < count
    }

    /// Tells whether it was missing. Windows wants a file's own entries before those that it inherits.
    pub fn add(&mut self, new: Allowance) -> bool {
        if self.allows(|sid| sid == new.sid) {
            return false;
        }
        let mut flags = if new.passes_down {
            FOR_FILES_AND_FOLDERS_INSIDE
        } else {
            0
        };
        let mut place = self.entries.len();
        if new.is_inherited {
            flags |= INHERITED;
        } else {
            place = self
                .entries
                .iter()
                .take_while(|entry| entry[1] & INHERITED == 0)
                .count();
        }
        let length = ((ENTRY_HEAD_BYTES + new.sid.len()) as u16).to_le_bytes();
        let entry = [
            &[ALLOWS, flags],
            &length[..],
            &new.rights.to_le_bytes(),
            new.sid,
        ];
        self.entries.insert(place, entry.concat());
        true
    }
}

/// An entry that is added and removed leaves the others as they were.
#[cfg(all(any(test, fuzzing), unix))]
pub fn fuzz(bytes: &[u8]) {
    let Some(mut list) = List::parse(bytes) else {
        return;
    };
    let before = list.to_bytes();
    let new = Allowance {
        sid: b"ours",
        rights: 1,
        passes_down: true,
        is_inherited: bytes.len().is_multiple_of(2),
    };
    if list.add(new)
        && let Some(longer) = list.to_bytes()
    {
        let mut list = List::parse(&longer).unwrap();
        assert!(list.remove(|sid| sid == new.sid));
        assert_eq!(list.to_bytes(), before);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERYONE: &[u8] = &[1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0];
    const OURS: &[u8] = &[1, 1, 0, 0, 0, 0, 0, 5, 9, 9, 9, 9];

    /// It denies Everyone one right, and inherits another for them.
    fn sample() -> Vec<u8> {
        let head: &[u8] = &[2, 0, 48, 0, 2, 0, 0, 0];
        let (denies, inherits) = ([1, 0, 20, 0, 2, 0, 0, 0], [0, 0x10, 20, 0, 1, 0, 0, 0]);
        [head, &denies, EVERYONE, &inherits, EVERYONE].concat()
    }

    #[test]
    fn an_entry_goes_in_its_place_once_and_leaves_no_trace() {
        let mut list = List::parse(&sample()).unwrap();
        let new = Allowance {
            sid: OURS,
            rights: 0x0102,
            passes_down: true,
            is_inherited: false,
        };
        assert_eq!((list.add(new), list.add(new)), (true, false));

        let bytes = list.to_bytes().unwrap();
        assert_eq!(bytes[..8], [2, 0, 68, 0, 3, 0, 0, 0]);
        assert_eq!(bytes[28..48], [&[0, 3, 20, 0, 2, 1, 0, 0], OURS].concat());

        assert!(list.remove(|sid| sid == OURS));
        assert_eq!(list.to_bytes().unwrap(), sample());
    }

    #[test]
    fn a_list_that_is_cut_short_or_lies_is_not_read() {
        let whole = sample();
        assert!((0..whole.len()).all(|length| List::parse(&whole[..length]).is_none()));
        for (offset, value) in [(2, 4), (4, 3), (10, 0), (10, 200)] {
            let mut bytes = sample();
            bytes[offset] = value;
            assert!(List::parse(&bytes).is_none(), "{offset}");
        }
    }
}
