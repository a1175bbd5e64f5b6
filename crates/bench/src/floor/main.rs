//! The floor: the least that a broker could do for `kasen bench`, to show how much is left to win.
//!
//! One thread reads a request, checksums each batch, writes it to a file and answers; a fetch is a bare
//! `sendfile`. It trusts its client, recovers nothing and ends at the first error.

mod control;
mod data;
mod store;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use data::Fetch;
use kasen_wire::ApiKey;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use store::Store;

/// Holds the largest request of any workload.
const INPUT_BYTES: usize = 1 << 20;
const LISTENER: Token = Token(0);

/// Serves `kasen bench` on a free loopback port, and prints the address.
#[derive(Parser)]
struct Args {
    /// An existing folder for the data
    folder: PathBuf,
}

fn main() -> Result<()> {
    let mut store = Store::new(Args::parse().folder);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    println!("{address}");

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    poll.registry().register(&mut SourceFd(&listener.as_raw_fd()), LISTENER, Interest::READABLE)?;
    let mut clients: BTreeMap<Token, Client> = BTreeMap::new();
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            if let Some(client) = clients.get_mut(&event.token()) {
                if event.is_read_closed() {
                    clients.remove(&event.token());
                } else {
                    client.receive(&mut store, address)?;
                }
                continue;
            }
            while let Ok((stream, _)) = listener.accept() {
                let descriptor = stream.as_raw_fd();
                let token = Token(descriptor as usize);
                poll.registry().register(&mut SourceFd(&descriptor), token, Interest::READABLE)?;
                clients.insert(token, Client::new(stream)?);
            }
        }
        // Everything that arrived together shares one fsync.
        store.sync()?;
        clients.values_mut().try_for_each(|client| client.answer(&store))?;
    }
}

struct Client {
    stream: TcpStream,
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
    waiting: Option<Fetch>,
}

impl Client {
    fn new(stream: TcpStream) -> Result<Client> {
        // Writes may block, since the load generator always reads.
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        Ok(Client { stream, input: vec![0; INPUT_BYTES], filled: 0, output: Vec::new(), waiting: None })
    }

    fn receive(&mut self, store: &mut Store, address: SocketAddr) -> Result<()> {
        loop {
            match recv(&self.stream, &mut self.input[self.filled..], RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return Ok(()),
                received => self.filled += received?.0,
            }
            let may_have_more = self.filled == INPUT_BYTES;

            let mut start = 0;
            while let Some((size, rest)) = self.input[start..self.filled].split_first_chunk_mut()
                && let Some(request) = rest.get_mut(..u32::from_be_bytes(*size) as usize)
            {
                start += size.len() + request.len();
                let key = ApiKey::from_i16(i16::from_be_bytes([request[0], request[1]]));
                match key.context("unknown request")? {
                    ApiKey::Produce => data::produce(request, store, &mut self.output)?,
                    ApiKey::Fetch => self.waiting = Some(Fetch::parse(request)),
                    key => self.output.extend(control::answer(key, request, store, address)?),
                }
            }
            self.input.copy_within(start..self.filled, 0);
            self.filled -= start;
            anyhow::ensure!(self.filled < INPUT_BYTES, "a request is larger than {INPUT_BYTES} bytes");
            if !may_have_more {
                return Ok(());
            }
        }
    }

    fn answer(&mut self, store: &Store) -> Result<()> {
        self.stream.write_all(&self.output)?;
        self.output.clear();
        if let Some(fetch) = &self.waiting
            && fetch.try_answer(store, &self.stream)?
        {
            self.waiting = None;
        }
        Ok(())
    }
}
