//! What is said only once in a host's life, such as what this machine can't enforce.

use std::cell::RefCell;
use std::rc::Rc;

use crate::protocol::event::Level;
use crate::protocol::host::Live;
use crate::store::Journal;

pub struct Notices {
    journal: Rc<Journal>,
    said: RefCell<Vec<String>>,
}

impl Notices {
    pub(super) fn new(journal: &Rc<Journal>) -> Rc<Self> {
        Rc::new(Self {
            journal: Rc::clone(journal),
            said: RefCell::default(),
        })
    }

    pub fn say_once(&self, level: Level, text: String) {
        if !self.said.borrow().contains(&text) {
            self.said.borrow_mut().push(text.clone());
            self.journal.live(Live::Reply { level, text });
        }
    }

    /// For a client that comes later.
    pub fn said(&self) -> Vec<String> {
        self.said.borrow().clone()
    }
}
