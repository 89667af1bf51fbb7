//! Those who hear what happens in a conversation.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use tokio::sync::mpsc::UnboundedSender;

use crate::os::wire;
use crate::protocol::event::Record;
use crate::protocol::host::ToClient;

/// A client's connection. It takes messages that are already encoded.
pub type Listener = UnboundedSender<Rc<[u8]>>;

/// A part of the host that folds the events as they come. It must not record any itself.
pub trait Follower {
    fn follow(&self, record: &Record);
}

#[derive(Default)]
pub struct Listeners {
    clients: RefCell<Vec<Listener>>,
    followers: RefCell<Vec<Weak<dyn Follower>>>,
}

impl Listeners {
    pub fn add_client(&self, client: Listener) {
        self.clients.borrow_mut().push(client);
    }

    pub fn add_follower(&self, follower: Weak<dyn Follower>) {
        self.followers.borrow_mut().push(follower);
    }

    pub fn announce(&self, record: Record) {
        let mut followers = self.followers.borrow_mut();
        followers.retain(|follower| follower.strong_count() > 0);
        for follower in followers.iter().filter_map(Weak::upgrade) {
            follower.follow(&record);
        }
        self.tell_clients(&ToClient::Record(record));
    }

    pub fn tell_clients(&self, message: &ToClient) {
        let Ok(line) = wire::encode(message) else {
            return;
        };
        let line = Rc::<[u8]>::from(line);
        let mut clients = self.clients.borrow_mut();
        clients.retain(|client| client.send(Rc::clone(&line)).is_ok());
    }
}
