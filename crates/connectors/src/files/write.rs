//! Records as the lines of a file.

use std::fs::File;
use std::io::Write as _;
use std::os::unix::fs::FileExt;

use cap_std::fs::OpenOptions;
use kasen_connect::Inbox;
use kasen_connect::convert::STRING;
use kasen_connect::plugin::{About, Confined, Error, Explain, Result, Setting, Settings, Sink};

pub struct Write {
    file: Confined,
}

impl Sink for Write {
    const ABOUT: About = About {
        name: "file-sink",
        classes: &["org.apache.kafka.connect.file.FileStreamSinkConnector"],
        summary: "Appends each record's value to a file, as a line: text as it is, a struct as JSON, and a \
                 tombstone as `null`.",
        is_exactly_once: false,
        settings: &[&[
            Setting::text("file", "Its path. If it is moved away, another is begun.").required(),
            Setting::text("key.converter", "How keys are stored.").default(kasen_connect::convert::BYTES),
            Setting::text("value.converter", "How values are stored.").default(STRING),
        ]],
    };

    fn configure(settings: &Settings) -> Result<Write> {
        Ok(Write { file: settings.file("file")? })
    }

    fn most_tasks(&self) -> usize {
        1
    }

    async fn check(&self) -> Result<()> {
        super::open(&self.file).map(drop).of_setting("file")
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        loop {
            let mut lines = Vec::new();
            for record in inbox.receive().await? {
                match if record.value.is_null() { Ok(b"null".to_vec()) } else { record.value.payload() } {
                    Ok(line) => lines.extend(line.into_iter().chain([b'\n'])),
                    Err(cause) => inbox.reject(&record, cause).await?,
                }
            }
            if !lines.is_empty() {
                self.append(&lines).within(self.file.shown())?;
            }
            inbox.commit().await?;
        }
    }
}

impl Write {
    fn append(&self, lines: &[u8]) -> Result<()> {
        let folder = self.file.parent().folder()?;
        let mut file: File = self
            .file
            .open(OpenOptions::new().read(true).append(true).create(true))?
            .ok_or_else(|| Error::new("its folder is gone"))?;
        let (size, mut last) = (file.metadata()?.len(), [b'\n']);
        if size == 0 {
            folder.open(".")?.sync_all()?;
        } else if file.read_exact_at(&mut last, size - 1).is_ok() && last != [b'\n'] {
            // A crash has torn a line, which must not run into the next.
            file.write_all(b"\n")?;
        }
        file.write_all(lines)?;
        Ok(file.sync_data()?)
    }
}
