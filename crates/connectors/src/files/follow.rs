//! A file's lines, as they are written and through its rotations.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::Duration;

use kasen_connect::convert::STRING;
use kasen_connect::data::Record;
use kasen_connect::plugin::{About, Confined, Error, Explain, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::rotation::{self, Mark, TAIL_BYTES};
use super::{PAUSE, modified, open};

const CHUNK_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 16 << 20;
/// How long a file that has been rotated must be still, since its writers may take a moment to let go of it.
const QUIET: Duration = Duration::from_secs(1);

pub struct Follow {
    log: Confined,
    topic: Arc<str>,
    partition: Json,
}

enum Progress {
    Some,
    None,
    /// The file no longer holds what was read from it.
    Lost,
}

impl Source for Follow {
    const ABOUT: About = About {
        name: "file-source",
        classes: &["org.apache.kafka.connect.file.FileStreamSourceConnector"],
        summary: "Follows a file of UTF-8 through its rotations, and makes a record of each line.",
        is_exactly_once: true,
        settings: &[&[
            Setting::text("file", "Its path. It need not exist yet.").required(),
            Setting::text("topic", "Where the lines go.").required(),
            Setting::text("value.converter", "How values are stored.").default(STRING),
            Setting::refused("batch.size", "lines are committed at intervals"),
        ]],
    };

    fn configure(settings: &Settings) -> Result<Follow> {
        Ok(Follow {
            log: settings.file("file")?,
            topic: settings.topic("topic")?,
            partition: json!({ "filename": settings.text("file") }),
        })
    }

    async fn check(&self) -> Result<()> {
        open(&self.log).map(drop).of_setting("file")
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let mut mark: Mark = crate::stored_position(outbox, &self.partition)?.unwrap_or_default();
        let (mut file, mut buffer) = (self.locate(outbox, &mut mark).await?, Vec::new());
        let mut read_at = Instant::now();
        loop {
            match self.read(outbox, &file, &mut mark, &mut buffer, false).await? {
                Progress::Some if outbox.is_due() => outbox.commit().await?,
                Progress::Some => {}
                Progress::Lost => file = self.locate(outbox, &mut mark).await?,
                Progress::None => {
                    outbox.commit().await?;
                    let metadata = file.metadata()?;
                    let next = (read_at.elapsed() > QUIET)
                        .then(|| rotation::successor(&self.log, Some(metadata.ino()), modified(&metadata)));
                    if let Some(next) = next.transpose()?.flatten() {
                        while let Progress::Some =
                            self.read(outbox, &file, &mut mark, &mut buffer, true).await?
                        {
                        }
                        (file, mark) = (next, Mark::default());
                    } else {
                        sleep(PAUSE).await;
                    }
                    continue;
                }
            }
            read_at = Instant::now();
        }
    }
}

impl Follow {
    /// Waits for a file to go on in.
    async fn locate(&self, outbox: &mut Outbox, mark: &mut Mark) -> Result<File> {
        outbox.commit().await?;
        loop {
            if let Some(file) = rotation::find(&self.log, mark)? {
                return Ok(file);
            } else if mark.inode.is_none() && mark.position > 0 && open(&self.log)?.is_some() {
                fail!("{} is shorter than the offset {}", self.log.shown(), mark.position);
            } else if let Some(node) = mark.node.filter(|it| *it != outbox.node()) {
                fail!(
                    "the file that node {node} was reading as {} is not on this node; set tasks.nodes={node}",
                    self.log.shown()
                );
            } else if let Some(next) =
                mark.modified.map(|at| rotation::successor(&self.log, None, at)).transpose()?.flatten()
            {
                let (connector, file, position) = (outbox.name(), self.log.shown(), mark.position);
                tracing::warn!(
                    connector,
                    file,
                    position,
                    "the file that was being read is gone; what it had after that position was not read"
                );
                *mark = Mark::default();
                return Ok(next);
            }
            sleep(PAUSE).await;
        }
    }

    /// One chunk's lines. A last line without an end counts only once the file `is_finished`.
    async fn read(
        &self,
        outbox: &mut Outbox,
        file: &File,
        mark: &mut Mark,
        buffer: &mut Vec<u8>,
        is_finished: bool,
    ) -> Result<Progress> {
        let (start, metadata, mut wanted) = (mark.tail_start(), file.metadata()?, CHUNK_BYTES);
        let known = (mark.position - start) as usize;
        let end = loop {
            // One read has what is known and what is new, so that a truncation cannot fall between them.
            let size = known + wanted.min(metadata.len().saturating_sub(mark.position) as usize);
            buffer.resize(size, 0);
            if file.read_exact_at(buffer, start).is_err() || !mark.fits(buffer) {
                return Ok(Progress::Lost);
            }
            match buffer[known..].iter().rposition(|it| b"\r\n".contains(it)) {
                Some(last) => break known + last + 1,
                None if size < known + wanted && is_finished && size > known => break size,
                None if size < known + wanted => return Ok(Progress::None),
                None if wanted >= MAX_LINE_BYTES => {
                    fail!("the line at byte {} of {} is longer than 16 MiB", mark.position, self.log.shown())
                }
                None => wanted *= 4,
            }
        };
        let mut at = known;
        for piece in buffer[known..end].split_inclusive(|it| b"\r\n".contains(it)) {
            let (place, ends_pair) = (start + at as u64, piece == b"\n" && at > 0 && buffer[at - 1] == b'\r');
            at += piece.len();
            let line = piece.strip_suffix(b"\n").or(piece.strip_suffix(b"\r")).unwrap_or(piece);
            match str::from_utf8(line) {
                _ if ends_pair => {}
                Ok(text) => {
                    let text = text.strip_prefix('\u{feff}').filter(|_| place == 0).unwrap_or(text);
                    outbox.send(Record::new(self.topic.clone(), text.to_owned())).await?
                }
                Err(_) => {
                    outbox
                        .reject(
                            line,
                            Error::record(format_args!(
                                "the line at byte {place} of {} is not UTF-8",
                                self.log.shown()
                            )),
                        )
                        .await?
                }
            }
        }
        let checksum = Some(crc_fast::crc32_iscsi(&buffer[end.saturating_sub(TAIL_BYTES as usize)..end]));
        *mark = Mark {
            node: Some(outbox.node()),
            position: start + end as u64,
            checksum,
            inode: Some(metadata.ino()),
            modified: Some(modified(&metadata)),
        };
        outbox.advance(&self.partition, json!(mark));
        Ok(Progress::Some)
    }
}
