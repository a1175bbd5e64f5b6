//! Enough of STOMP to be at a queue's other end, through another protocol than the connector's.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{PASSWORD, USER};

pub struct Stomp(BufReader<TcpStream>);

/// Its headers, and its body.
type Frame = (BTreeMap<String, String>, String);

impl Stomp {
    pub(super) fn connect(address: SocketAddr) -> Result<Stomp> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(Duration::from_mins(1)))?;
        let mut own = Stomp(BufReader::new(socket));
        own.write("CONNECT", &format!("accept-version:1.2\nhost:/\nlogin:{USER}\npasscode:{PASSWORD}"), "")?;
        own.read("CONNECTED").map(|_| own)
    }

    fn write(&mut self, command: &str, headers: &str, body: &str) -> Result<()> {
        Ok(self.0.get_mut().write_all(format!("{command}\n{headers}\n\n{body}\0").as_bytes())?)
    }

    fn read(&mut self, expected: &str) -> Result<Frame> {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame)?;
        let frame = String::from_utf8(frame)?;
        let (head, body) = frame.trim_start().trim_end_matches('\0').split_once("\n\n").unwrap_or_default();
        ensure!(head.starts_with(expected), "expected {expected}, and got {frame}");
        let headers = head
            .lines()
            .filter_map(|it| it.split_once(':'))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok((headers.collect(), body.to_owned()))
    }

    /// Returns once the broker has them all. Each has the header `origin`.
    pub fn send(&mut self, destination: &str, bodies: &[String]) -> Result<()> {
        for (left, body) in bodies.iter().rev().enumerate().rev() {
            let receipt = if left == 0 { "\nreceipt:all" } else { "" };
            self.write(
                "SEND",
                &format!("destination:{destination}\npersistent:true\norigin:stomp{receipt}"),
                body,
            )?;
        }
        self.read("RECEIPT").map(drop)
    }

    /// The queue must be empty.
    pub fn subscribe(&mut self, destination: &str) -> Result<()> {
        self.write("SUBSCRIBE", &format!("id:1\ndestination:{destination}\nreceipt:subscribed"), "")?;
        self.read("RECEIPT").map(drop)
    }

    pub fn receive(&mut self) -> Result<Frame> {
        self.read("MESSAGE")
    }
}
