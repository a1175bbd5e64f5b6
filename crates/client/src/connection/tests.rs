use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use kasen_env::{Env, Listener, Network, Socket};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{Client, Config};

/// A network whose sockets are closed from the start, and note the sizes that they are given.
#[derive(Clone, Default)]
struct Closed(Arc<Mutex<[Option<usize>; 2]>>);

impl Network for Closed {
    fn listen<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        unreachable!("a client does not listen")
    }

    fn connect<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Socket>) })
    }

    fn host_name(&self) -> String {
        "closed".into()
    }
}

impl Socket for Closed {
    fn set_buffer_sizes(&self, send: Option<usize>, receive: Option<usize>) -> io::Result<()> {
        *self.0.lock() = [send, receive];
        Ok(())
    }
}

impl AsyncRead for Closed {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context<'_>, _: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Closed {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, _: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test]
async fn sockets_get_the_configured_buffer_sizes() {
    for (send, receive, expected) in [("1000", "-1", [Some(1000), None]), ("-1", "2000", [None, Some(2000)])]
    {
        let config =
            Config::from_properties([("send.buffer.bytes", send), ("receive.buffer.bytes", receive)]);
        let network = Closed::default();
        let env = Env { net: Arc::new(network.clone()), ..Env::os() };
        Client::with_env(config.unwrap().client, env).unwrap().connect().await.unwrap_err();
        assert_eq!(*network.0.lock(), expected);
    }
}
