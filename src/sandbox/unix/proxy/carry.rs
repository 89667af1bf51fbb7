//! Carrying the connection of a program that knows nothing of the proxy.

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use super::{Keeper, Route};
use crate::policy::hosts::Destination;
use crate::sandbox::unix::relay;
use crate::sandbox::warden::link::FromWarden;

/// A client that has been kept waiting repeats its SYN at least this often.
const CLIENT_LIMIT: Duration = Duration::from_secs(70);

impl Keeper {
    pub fn start_carrying(
        self: &Arc<Self>,
        id: u64,
        destination: Destination,
        listener: TcpListener,
    ) {
        let keeper = Arc::clone(self);
        let carry = move || {
            let server = keeper
                .reach(&destination)
                .and_then(|server| listener.accept().map(|_| server));
            let errno = server
                .as_ref()
                .err()
                .map(|error| errno_of(error).raw_os_error());
            keeper.send(&FromWarden::Carried { id, errno });

            let server = server?;
            set_socket_timeout(&listener, Timeout::Recv, Some(CLIENT_LIMIT))?;
            let (client, _) = listener.accept()?;
            drop(listener);
            client.set_read_timeout(None)?;
            relay::both_ways(client, server)
        };
        if std::thread::Builder::new().spawn(carry).is_err() {
            let errno = Some(Errno::NOBUFS.raw_os_error());
            self.send(&FromWarden::Carried { id, errno });
        }
    }

    /// Outside, the program would have gone round the person's proxy, which may refuse its port.
    fn reach(&self, destination: &Destination) -> io::Result<TcpStream> {
        let direct = || self.direct_route(destination)?.connect(destination);
        match self.route(destination, "all")? {
            Route::Through(_) if destination.is_private() => direct(),
            Route::Through(upstream) => upstream.tunnel(destination).or_else(|_| direct()),
            route @ Route::Direct(_) => route.connect(destination),
        }
    }
}

fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(match error.kind() {
        io::ErrorKind::PermissionDenied => Errno::ACCESS,
        io::ErrorKind::TimedOut => Errno::TIMEDOUT,
        // Most likely the name has no address.
        _ => Errno::HOSTUNREACH,
    })
}
