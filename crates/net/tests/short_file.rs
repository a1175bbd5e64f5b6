//! A log may be truncated while a response is being sent from one of its files.

use kasen_env::{Env, FileRange, OpenMode};
use kasen_net::{Connection, Piece};
use tokio::io::AsyncReadExt;

/// More than the kernel buffers for a connection.
const SIZE: usize = 32 << 20;

#[tokio::test]
async fn a_frame_whose_file_is_cut_meanwhile_fails_and_nothing_follows_the_cut() {
    let (env, folder) = (Env::os(), tempfile::tempdir().unwrap());
    let file = env.fs.open(&folder.path().join("segment"), OpenMode::Truncate).unwrap();
    file.set_size(SIZE as u64).unwrap();
    let listener = env.net.listen("127.0.0.1", 0).await.unwrap();
    let mut reader = env.net.connect("127.0.0.1", listener.port()).await.unwrap();
    let mut sender = Connection::new((listener.accept().await.unwrap().attach)().unwrap(), 0);

    let range = FileRange { file: file.clone(), position: 0, length: SIZE };
    let send = async move { sender.write_pieces(&[Piece::File(&range), Piece::Memory(b"next")]).await };
    let receive = async {
        let mut received = vec![reader.read_u8().await.unwrap()];
        file.set_size(SIZE as u64 / 2).unwrap();
        reader.read_to_end(&mut received).await.unwrap();
        received
    };
    let (sent, received) = tokio::join!(send, receive);
    assert!(sent.is_err());
    assert!(received.len() < SIZE && !received.ends_with(b"next"));
}
