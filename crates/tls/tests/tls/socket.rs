//! An encrypted socket keeps the promises of a plain one.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use kasen_env::{Env, FileRange, OpenMode, Socket};
use kasen_tls::TlsError;
use proptest::prelude::*;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use crate::certificates::{Cert, named};
use crate::{block_on, meet, properties, seeded};

/// The clock is paused, so it passes only once both ends are stuck.
const STUCK: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
enum Way {
    Write,
    WriteMore,
    File,
}

async fn pair(version: &str, capacity: usize) -> (Box<dyn Socket>, Box<dyn Socket>) {
    let own = Cert::self_signed(named("host", &[]));
    let both = properties(Some(&own), &[&own], &[("ssl.enabled.protocols", version)]);
    let outcome = meet(&both, &both, "host", capacity).await;
    (outcome.server.unwrap().0, outcome.client.unwrap())
}

async fn send(socket: &mut Box<dyn Socket>, way: Way, bytes: &[u8]) {
    let stored = NamedTempFile::new().unwrap();
    std::fs::write(&stored, bytes).unwrap();
    let file = Env::os().fs.open(stored.path(), OpenMode::ReadOnly).unwrap();
    let mut sent = 0;
    while sent < bytes.len() {
        let range = FileRange { file: file.clone(), position: sent as u64, length: bytes.len() - sent };
        let step = poll_fn(|cx| match way {
            Way::Write => Pin::new(&mut *socket).poll_write(cx, &bytes[sent..]),
            Way::WriteMore => socket.poll_write_more(cx, &bytes[sent..]),
            Way::File => socket.poll_send_file(cx, &range),
        });
        sent += step.await.unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn all_that_is_written_arrives_without_a_flush(
        pieces in prop::collection::vec(
            (prop::sample::select(&[Way::Write, Way::WriteMore, Way::File]), prop_oneof![1..40usize, 16_380..16_390usize, 1..600_000usize]),
            0..4,
        ),
        last in prop::sample::select(&[Way::Write, Way::File]),
        capacity in prop_oneof![500..5_000usize, 5_000..900_000usize],
        read_size in prop_oneof![100..5_000usize, 5_000..900_000usize],
        version in prop::sample::select(&["TLSv1.2", "TLSv1.3"]),
    ) {
        let pieces = [pieces, vec![(last, 20_000)]].concat();
        let whole = Vec::from_iter((0..pieces.iter().map(|piece| piece.1).sum()).map(|at: usize| (at % 251) as u8));
        let received = block_on(async {
            let (mut server, mut client) = pair(version, capacity).await;
            let respond = async {
                let mut rest = &whole[..];
                for &(way, length) in &pieces {
                    send(&mut server, way, rest.split_off(..length).unwrap()).await;
                }
                assert_eq!(server.read_u8().await.unwrap(), 7);
            };
            let read = async {
                let mut received = vec![0; whole.len()];
                for part in received.chunks_mut(read_size) {
                    client.read_exact(part).await.unwrap();
                }
                client.write_u8(7).await.unwrap();
                received
            };
            timeout(STUCK, async { tokio::join!(respond, read).1 }).await.expect("no bytes are held back")
        });
        prop_assert!(received == whole);
    }
}

#[test]
fn any_close_reads_as_an_end_after_the_last_byte() {
    // A connection that is full has no room for `close_notify`.
    const RECORD_OVERHEAD: usize = 22;
    for capacity in [40_000, 10_000 + RECORD_OVERHEAD] {
        block_on(async {
            let (mut server, mut client) = pair("TLSv1.3", capacity).await;
            server.write_all(&[1; 10_000]).await.unwrap();
            drop(server);
            assert_eq!(client.read_to_end(&mut Vec::new()).await.unwrap(), 10_000);
            assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
        });
    }
}

#[test]
fn tasks_may_read_and_write_one_socket_at_once() {
    block_on(async {
        let (server, client) = pair("TLSv1.3", 3_000).await;
        let mut tasks = tokio::task::JoinSet::new();
        for (mut reader, mut writer) in [server, client].map(tokio::io::split) {
            tasks.spawn(async move { writer.write_all(&vec![1; 700_000]).await.unwrap() });
            tasks.spawn(async move {
                assert_eq!(reader.read_exact(&mut vec![0; 700_000]).await.unwrap(), 700_000)
            });
        }
        timeout(STUCK, tasks.join_all()).await.expect("no task misses its turn");
    });
}

#[test]
fn a_refused_client_learns_why_at_its_first_read() {
    let own = Cert::self_signed(named("host", &[]));
    let server = properties(Some(&own), &[&own], &[("ssl.client.auth", "required")]);
    let error = block_on(async {
        let outcome = meet(&server, &properties(None, &[&own], &[]), "host", 1 << 16).await;
        outcome.client.unwrap().read_u8().await.unwrap_err()
    });
    assert!(TlsError::of(&error).unwrap().is_refusal());
    assert!(error.to_string().contains("requires a client certificate"), "{error}");
}
