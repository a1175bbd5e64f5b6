//! A TCP connection, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::ClientConnection;

use super::{DEADLINE, Tls};

pub struct Stream {
    socket: TcpStream,
    session: Option<Box<ClientConnection>>,
}

impl Stream {
    /// In TLS 1.3, a refusal of the client's certificate shows only at the first read.
    pub fn open(address: &str, tls: Option<&Tls>) -> io::Result<Stream> {
        Stream::over(TcpStream::connect(address)?, address, tls)
    }

    pub fn over(mut socket: TcpStream, address: &str, tls: Option<&Tls>) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(DEADLINE))?;
        socket.set_write_timeout(Some(DEADLINE))?;
        let Some(tls) = tls else { return Ok(Stream { socket, session: None }) };
        let host = address.rsplit_once(':').unwrap().0.to_owned();
        let mut session = Box::new(ClientConnection::new(tls.clone(), host.try_into().unwrap()).unwrap());
        session.complete_io(&mut socket)?;
        Ok(Stream { socket, session: Some(session) })
    }

    /// In DER.
    pub fn server_certificate(&self) -> Vec<u8> {
        self.session.as_ref().expect("the connection has TLS").peer_certificates().unwrap()[0].to_vec()
    }

    /// Whether it stays open, and nothing arrives, for that long.
    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.socket.set_read_timeout(Some(time)).unwrap();
        let outcome = self.socket.peek(&mut [0]);
        self.socket.set_read_timeout(Some(DEADLINE)).unwrap();
        outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && self.session.as_ref().is_none_or(|session| session.wants_read())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(session) = self.session.as_deref_mut() else { return self.socket.read(buffer) };
        match rustls::Stream::new(session, &mut self.socket).read(buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            outcome => outcome,
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(session) = self.session.as_deref_mut() else { return self.socket.write(bytes) };
        let mut stream = rustls::Stream::new(session, &mut self.socket);
        let written = stream.write(bytes)?;
        stream.flush().map(|()| written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
