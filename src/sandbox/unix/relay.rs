//! Accepting connections and joining them to others.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use crate::sandbox::warden::ACCEPT_RETRY;

/// Serves a listener until it is dropped. Connections that are under way go on.
pub struct Service(Arc<TcpListener>);

impl Service {
    pub fn start(
        listener: TcpListener,
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = Arc::new(listener);
        let serve = Arc::new(serve);
        let accepting = Arc::clone(&listener);
        thread::Builder::new().spawn(move || {
            loop {
                let serve = Arc::clone(&serve);
                match accepting.accept() {
                    Ok((client, _)) => _ = thread::Builder::new().spawn(move || serve(client)),
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    Err(_) => thread::sleep(ACCEPT_RETRY),
                }
            }
        })?;
        Ok(Self(listener))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Read);
    }
}

pub fn loopback(port: u16) -> [SocketAddr; 2] {
    [
        IpAddr::V4(Ipv4Addr::LOCALHOST),
        IpAddr::V6(Ipv6Addr::LOCALHOST),
    ]
    .map(|ip| SocketAddr::new(ip, port))
}

pub fn to_loopback(client: TcpStream, port: u16) -> io::Result<()> {
    both_ways(client, TcpStream::connect(&loopback(port)[..])?)
}

pub fn both_ways(client: TcpStream, server: TcpStream) -> io::Result<()> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || one_way(&client, &server))?;
        one_way(&server, &client);
        Ok(())
    })
}

pub fn one_way(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = to.set_nodelay(true);
    let how = if io::copy(&mut from, &mut to).is_ok() {
        Shutdown::Write
    } else {
        Shutdown::Both
    };
    let _ = to.shutdown(how);
}
