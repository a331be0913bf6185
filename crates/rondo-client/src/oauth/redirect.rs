//! Where the browser comes back to.

use std::{future::pending, io, net::Ipv4Addr, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use rondo_wire::oauth::Zone;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use url::Url;

use super::denied;
use crate::{Error, Result};

const LONGEST_HEAD: u64 = 64 << 10;
const MOST_CONNECTIONS: usize = 64;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Redirect {
    /// As the issuer knows it, letter for letter.
    pub(super) uri: String,
    listener: Option<TcpListener>,
}

impl Redirect {
    /// Listens at `uri` if that is on this machine, or with no URI on a free port.
    pub(super) async fn listen(uri: Option<&String>) -> Result<Self> {
        let failed = |error: io::Error| denied(format!("cannot listen for the login: {error}"));
        let Some(uri) = uri else {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
            let uri = format!("http://{}/callback", listener.local_addr().map_err(failed)?);
            return Ok(Self { uri, listener: Some(listener) });
        };
        let invalid = |cause| Error::Invalid(format!("the redirect URI cannot be used: {cause}"));
        let url = Url::parse(uri).map_err(|error| invalid(error.to_string()))?;
        let listener = match (url.scheme(), Zone::of_url(&url)) {
            ("http", Some(Zone::Loopback)) => {
                let address = url.socket_addrs(|| None).map_err(failed)?.into_iter().min();
                Some(TcpListener::bind(address.as_slice()).await.map_err(failed)?)
            }
            ("http", _) => return Err(invalid("http:// is for loopback only".into())),
            _ => None,
        };
        Ok(Self { uri: uri.clone(), listener })
    }

    /// The address that the browser was sent to with this `state`, whichever way it comes.
    pub(super) async fn arrival(
        &self,
        opening: impl Future<Output = Result<Option<String>>>,
        state: &str,
    ) -> Result<Url> {
        let given = async {
            let Some(given) = opening.await? else { return pending().await };
            let url = Url::parse(given.trim().trim_matches(['"', '\''])).ok();
            let other = || denied("that is not the address at which this login ended");
            url.filter(|url| has_state(url, state)).ok_or_else(other)
        };
        tokio::select! {
            given = given => given,
            url = self.serve(state) => Ok(url),
        }
    }

    /// Any program can call the port, and browsers open spare connections, so the rest is ignored.
    async fn serve(&self, state: &str) -> Url {
        let Some(listener) = &self.listener else { return pending().await };
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if visits.len() < MOST_CONNECTIONS => match accepted {
                    Ok((socket, _)) => visits.push(timeout(READ_TIMEOUT, visit(socket, state))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
                Some(visited) = visits.next() => if let Ok(Some(url)) = visited {
                    return url;
                },
            }
        }
    }
}

async fn visit(mut socket: TcpStream, state: &str) -> Option<Url> {
    let mut lines = BufReader::new((&mut socket).take(LONGEST_HEAD)).lines();
    let first = lines.next_line().await.ok()??;
    // Closing with the head unread would reset the connection.
    while lines.next_line().await.is_ok_and(|line| line.is_some_and(|line| !line.is_empty())) {}
    let target = first.strip_prefix("GET ")?.split(' ').next()?;
    let url = Url::parse(&format!("http://localhost{target}")).ok();
    let url = url.filter(|url| has_state(url, state));
    let (status, text) = match url {
        Some(_) => ("200 OK", "You can close this window and go back to the program."),
        None => ("404 Not Found", "No login is waiting for this page."),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         cache-control: no-store\r\nconnection: close\r\n\r\n{text}",
        text.len()
    );
    socket.write_all(response.as_bytes()).await.ok();
    url
}

fn has_state(url: &Url, state: &str) -> bool {
    parameter(url, "state").is_some_and(|given| given == state)
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
}
