//! To ring a bell is to connect to it.

use std::io;
use std::path::Path;

use super::poll::Source;
use super::socket::{Listener, Stream};

pub struct Receiver(Listener);

impl Receiver {
    pub fn bind(path: &Path) -> io::Result<Self> {
        Listener::bind(path).map(Self)
    }

    pub fn source(&self) -> Source<'_> {
        self.0.source()
    }

    pub fn take_one(&self) -> bool {
        self.0.accept().is_ok()
    }
}

pub fn ring(path: &Path) -> io::Result<()> {
    Stream::connect(path).map(drop)
}

/// It rings, which does no harm.
pub use ring as reach;
