//! The proxy's SOCKS5 side. The numbers are those of RFC 1928.

use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, TcpStream};

use super::{Keeper, destination, invalid, read_array};

pub const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const REFUSED: u8 = 5;
const NOT_SUPPORTED: u8 = 7;

/// Gives the server to relay to.
pub fn serve(keeper: &Keeper, reader: &mut BufReader<&TcpStream>) -> io::Result<TcpStream> {
    let mut client = *reader.get_ref();
    let [_, methods] = read_array(reader)?;
    read_counted(reader, methods)?;
    client.write_all(&[VERSION, NO_AUTHENTICATION])?;

    let [_, command, _, kind] = read_array(reader)?;
    let (host, port) = read_socks_address(reader, kind)?;
    let server = match command {
        CONNECT => destination(&host, port).and_then(|wanted| keeper.open(&wanted, "all")),
        _ => Err(io::ErrorKind::Unsupported.into()),
    };

    let reply = match server.as_ref().map_err(io::Error::kind) {
        Ok(_) => SUCCEEDED,
        Err(io::ErrorKind::PermissionDenied) => NOT_ALLOWED,
        Err(io::ErrorKind::Unsupported) => NOT_SUPPORTED,
        Err(_) => REFUSED,
    };
    client.write_all(&[VERSION, reply, 0, IPV4, 0, 0, 0, 0, 0, 0])?;
    server
}

pub fn read_socks_address(reader: &mut impl Read, kind: u8) -> io::Result<(String, u16)> {
    let host = match kind {
        IPV4 => IpAddr::from(read_array::<4>(reader)?).to_string(),
        IPV6 => IpAddr::from(read_array::<16>(reader)?).to_string(),
        NAME => {
            let [length] = read_array(reader)?;
            String::from_utf8(read_counted(reader, length)?).map_err(invalid)?
        }
        _ => return Err(invalid("an unknown kind of address")),
    };
    Ok((host, u16::from_be_bytes(read_array(reader)?)))
}

fn read_counted(reader: &mut impl Read, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    reader.read_exact(&mut bytes).map(|()| bytes)
}
