//! The end of a sign-in, where the browser comes back to loopback with its answer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const PATIENCE: Duration = Duration::from_secs(15 * 60);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

pub struct Callback {
    listener: TcpListener,
    pub port: u16,
}

impl Callback {
    pub async fn listen(port: Option<u16>) -> Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0)))
            .await
            .context("can't listen for the browser's answer")?;
        let port = listener.local_addr()?.port();
        Ok(Self { listener, port })
    }

    /// Waits for a visit to an address in which `read` finds the answer.
    pub async fn answer<T>(&self, read: &impl Fn(&str) -> Option<T>) -> Result<T> {
        // Connections are served together, since a browser opens some that it never uses.
        let mut visits = FuturesUnordered::new();
        let mut time_is_up = std::pin::pin!(tokio::time::sleep(PATIENCE));
        loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(serve(accepted?.0, read)),
                Some(visit) = visits.next() => {
                    if let Some(answer) = visit {
                        return Ok(answer);
                    }
                }
                () = &mut time_is_up => bail!("no answer came in 15 minutes; sign in again"),
            }
        }
    }
}

async fn serve<T>(mut stream: TcpStream, read: &impl Fn(&str) -> Option<T>) -> Option<T> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request_line = lines.next_line().await.ok()??;
    let answer = read(request_line.split(' ').nth(1)?);
    while let Some(header) = lines.next_line().await.ok()? {
        if header.is_empty() {
            break;
        }
    }

    let (status, text) = match answer {
        Some(_) => ("200 OK", "You can close this page, and go back to perch."),
        None => (
            "404 Not Found",
            "This is not the sign-in that perch is waiting for.",
        ),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(page.as_bytes()).await;
    answer
}
