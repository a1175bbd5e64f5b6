//! The records of the files that are put in a folder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;
use kasen_connect::data::{Data, Field, Header, Kind, Record, Schema, Value};
use kasen_connect::plugin::{About, Confined, Error, Explain, Result, Setting, Settings, Source};
use kasen_connect::{Outbox, fail};
use kasen_formats::files::{self, Encoding, Options};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use super::{PAUSE, modified, names_in, open};

const WAITING_RECORDS: usize = 64;
const MAX_REMEMBERED_FILES: usize = 100_000;
/// The reader's messages name the options of `kasen produce`.
const OPTIONS: [(&str, &str); 4] = [
    ("--encoding", "file.charset"),
    ("--delimiter", "csv.delimiter"),
    ("--header-line", "csv.header.line"),
    ("--element", "xml.element"),
];

pub struct Folder {
    input: Confined,
    topic: Arc<str>,
    pattern: Regex,
    kind: Option<files::Kind>,
    options: Options,
    key_fields: Vec<String>,
    least_age: Duration,
    cleanup: Cleanup,
    failed: Option<Confined>,
}

enum Cleanup {
    None,
    Delete,
    Move(Confined),
}

/// How far a file has been read, as it was then.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Mark {
    size: u64,
    modified: i64,
    checksum: u32,
    records: u64,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Read,
    Refused,
}

fn kind_named(name: &str) -> Option<files::Kind> {
    Some(match &*name.to_lowercase() {
        "csv" | "tsv" => files::Kind::Csv,
        "json" => files::Kind::Json,
        "jsonl" | "ndjson" => files::Kind::JsonLines,
        "xml" => files::Kind::Xml,
        _ => return None,
    })
}

impl Source for Folder {
    const ABOUT: About = About {
        name: "folder-source",
        classes: &[
            "com.github.jcustenborder.kafka.connect.spooldir.SpoolDirCsvSourceConnector",
            "com.github.jcustenborder.kafka.connect.spooldir.SpoolDirSchemaLessJsonSourceConnector",
        ],
        summary: "Watches a folder, and reads each CSV, JSON or XML file as `kasen produce` does.",
        is_exactly_once: true,
        settings: &[&[
            Setting::text("input.path", "The folder.").required(),
            Setting::text("topic", "Where the records go.").required(),
            Setting::text("input.file.pattern", "A regular expression for the names of the files.")
                .default(r"(?i)[^.].*\.(csv|tsv|json|jsonl|ndjson|xml)"),
            Setting::text("input.format", "What the files are, where their extensions do not say.")
                .one_of(&["auto", "csv", "json", "jsonl", "xml"]),
            Setting::number(
                "file.minimum.age.ms",
                0..=86_400_000,
                "How long a file must have been unchanged.",
            )
            .default("1000"),
            Setting::text("file.charset", "Their encoding, unless a byte-order mark says.").default("UTF-8"),
            Setting::text("csv.delimiter", "One character, or `tab`. Without it, the file shows which."),
            Setting::number(
                "csv.header.line",
                1..=1_000_000,
                "The line that names the columns, where that is not clear.",
            ),
            Setting::text("csv.first.row.as.header", "A header is needed.").one_of(&["true"]),
            Setting::text("schema.generation.enabled", "The columns of CSV are optional strings.")
                .one_of(&["true"]),
            Setting::list("schema.generation.key.fields", "The fields that make the key."),
            Setting::text(
                "xml.element",
                "The name of the elements that are records. Without it, the root's children.",
            ),
            Setting::text(
                "cleanup.policy",
                "What becomes of a file that has been read. It is `MOVE` if there is a `finished.path`.",
            )
            .one_of(&["NONE", "DELETE", "MOVE"])
            .default(""),
            Setting::text("finished.path", "Where `MOVE` puts it."),
            Setting::text(
                "error.path",
                "Where a file goes that cannot be read. Without it, `errors.tolerance` applies.",
            ),
        ]],
    };

    fn configure(settings: &Settings) -> Result<Folder> {
        let input = settings.file("input.path")?;
        let other = |key| match settings.optional(key).map(|_| settings.file(key)).transpose()? {
            Some(folder) if folder.shown() == input.shown() => {
                Err(settings.fault(key, "it must be another folder than input.path"))
            }
            folder => Ok(folder),
        };
        let cleanup = match (settings.text("cleanup.policy"), other("finished.path")?) {
            ("" | "MOVE", Some(finished)) => Cleanup::Move(finished),
            ("MOVE", None) => {
                return Err(settings.fault("finished.path", "it is needed with cleanup.policy=MOVE"));
            }
            (_, Some(_)) => {
                return Err(settings.fault("finished.path", "it is used only with cleanup.policy=MOVE"));
            }
            ("DELETE", None) => Cleanup::Delete,
            (_, None) => Cleanup::None,
        };
        let encoding = Encoding::for_label(settings.text("file.charset").as_bytes());
        let options = Options {
            encoding: Some(
                encoding.ok_or_else(|| settings.fault("file.charset", "there is no such encoding"))?,
            ),
            delimiter: match settings.text("csv.delimiter").as_bytes() {
                b"" => None,
                b"tab" => Some(b'\t'),
                [byte] => Some(*byte),
                _ => return Err(settings.fault("csv.delimiter", "it is one ASCII character, or tab")),
            },
            header_line: settings.text("csv.header.line").parse().ok(),
            element: settings.optional("xml.element").map(str::to_owned),
        };
        let of_class = settings.text("connector.class").contains("Csv").then_some(files::Kind::Csv);
        Ok(Folder {
            failed: other("error.path")?,
            input,
            topic: settings.topic("topic")?,
            pattern: settings.pattern("input.file.pattern")?.expect("it has a default"),
            kind: kind_named(settings.text("input.format")).or(of_class),
            options,
            key_fields: settings.list("schema.generation.key.fields"),
            least_age: settings.millis("file.minimum.age.ms").unwrap_or_default(),
            cleanup,
        })
    }

    async fn check(&self) -> Result<()> {
        names_in(&self.input).map(drop).of_setting("input.path")
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        self.input.folder()?;
        loop {
            let mut names = names_in(&self.input)?;
            names.retain(|name| self.pattern.is_match(&*name.to_string_lossy()).unwrap_or(false));
            if names.len() > MAX_REMEMBERED_FILES && matches!(self.cleanup, Cleanup::None) {
                fail!(
                    "{} has more than {MAX_REMEMBERED_FILES} files; set cleanup.policy",
                    self.input.shown()
                );
            }
            for name in &names {
                self.visit(outbox, name).await.within(name.display())?;
            }
            tokio::time::sleep(PAUSE * (2 + names.len() as u32 / 100)).await;
        }
    }
}

impl Folder {
    async fn visit(&self, outbox: &mut Outbox, name: &OsString) -> Result<()> {
        let (path, partition) = (
            self.input.join(name),
            json!({ "folder": self.input.shown(), "fileName": name.to_string_lossy() }),
        );
        if path.with(|root, path| root.symlink_metadata(path))?.is_some_and(|it| it.is_dir()) {
            return Ok(());
        }
        let Some(file) = open(&path)? else { return Ok(()) };
        let metadata = file.metadata()?;
        let (size, changed_at) = (metadata.len(), modified(&metadata));
        let stored = crate::stored_position::<Mark>(outbox, &partition)?;
        let mut mark = match stored {
            Some(mark) if (mark.size, mark.modified) == (size, changed_at) => mark,
            _ if metadata.modified()?.elapsed().is_ok_and(|age| age < self.least_age) => return Ok(()),
            earlier => {
                let records = earlier.map_or(Ok(0), |it| self.records_kept(&file, size, it))?;
                Mark { size, modified: changed_at, checksum: checksum(&file, size)?, records, outcome: None }
            }
        };
        if mark.outcome.is_none() {
            // All of it is looked at first, so that a file is not loaded in part.
            mark.outcome = Some(match self.read(&file, name, async |_, _| Ok(())).await {
                Ok(()) => {
                    self.load(outbox, &file, name, &partition, &mut mark).await.map(|()| Outcome::Read)?
                }
                Err(cause) if self.failed.is_some() && cause.is_of_record() => {
                    tracing::warn!(connector = outbox.name(), file = path.shown(), %cause, "a file cannot be read, and goes to error.path");
                    Outcome::Refused
                }
                Err(cause) => {
                    outbox.reject(path.shown().as_bytes(), cause).await.map(|()| Outcome::Refused)?
                }
            });
            outbox.advance(&partition, json!(mark));
            outbox.commit().await?;
        }
        // What has been written to it, or put in its place, since it was opened has not been read.
        let now = open(&path)?.map(|it| it.metadata()).transpose()?;
        if now.is_some_and(|it| (it.len(), modified(&it)) == (mark.size, mark.modified))
            && self.put_away(&path, mark)?
        {
            outbox.advance(&partition, Json::Null);
            outbox.commit().await?;
        }
        Ok(())
    }

    /// How many of a changed file's records have been sent. Unless it was only touched or added to, it is another file.
    fn records_kept(&self, file: &File, size: u64, earlier: Mark) -> Result<u64> {
        // The last of its name may have been put away just before a crash.
        let may_be_another =
            size == earlier.size && earlier.outcome.is_some() && !matches!(self.cleanup, Cleanup::None);
        if may_be_another || size < earlier.size || checksum(file, earlier.size)? != earlier.checksum {
            return Ok(0);
        }
        let mut joint = [b'\n'; 2];
        if size > earlier.size && earlier.size > 0 && earlier.outcome == Some(Outcome::Read) {
            file.read_exact_at(&mut joint, earlier.size - 1)?;
        }
        // A last line that was cut off is sent again, whole.
        let was_cut = !joint.iter().any(|it| b"\r\n".contains(it));
        Ok(earlier.records.saturating_sub(was_cut.into()))
    }

    /// Says whether it has left the folder.
    fn put_away(&self, path: &Confined, mark: Mark) -> Result<bool> {
        let target = match (mark.outcome, &self.cleanup, &self.failed) {
            (Some(Outcome::Refused), _, Some(folder)) | (Some(Outcome::Read), Cleanup::Move(folder), _) => {
                Some(folder.folder()?)
            }
            (Some(Outcome::Read), Cleanup::Delete, _) => None,
            _ => return Ok(false),
        };
        let (input, name) = (self.input.folder()?, path.name());
        match target {
            None => input.remove_file(name)?,
            Some(target) => {
                let numbered = (1..).map(|it| OsString::from_iter([name, format!(".{it}").as_ref()]));
                let free = std::iter::once(name.to_owned())
                    .chain(numbered)
                    .find(|it| target.symlink_metadata(it).is_err());
                input
                    .rename(name, &target, free.expect("they are endless"))
                    .within("cannot move it; both folders must be on one file system")?;
            }
        }
        // Or a power loss could bring it back once it has been forgotten.
        input.open(".")?.sync_all()?;
        Ok(true)
    }

    async fn load(
        &self,
        outbox: &mut Outbox,
        file: &File,
        name: &OsString,
        partition: &Json,
        mark: &mut Mark,
    ) -> Result<()> {
        let (mut seen, mut columns, shown) = (0, None, name.to_string_lossy().into_owned());
        let is_csv = self.kind_of(name)? == files::Kind::Csv;
        let send = async move |line: u64, value: Value| {
            seen += 1;
            if seen <= mark.records {
                return Ok(());
            }
            let schema = is_csv.then(|| columns.get_or_insert_with(|| strings_like(&value)).clone());
            let mut record = Record::new(self.topic.clone(), Data { schema, value });
            record.headers =
                vec![Header::new("file.name", shown.clone()), Header::new("file.line", line.to_string())];
            match self.key_of(&record.value) {
                Ok(key) => outbox.send(record.key(key)).await.within(format_args!("line {line}"))?,
                Err(cause) => {
                    outbox.reject(&record.value.payload()?, cause.within(format_args!("line {line}"))).await?
                }
            }
            mark.records = seen;
            if outbox.is_due() {
                outbox.advance(partition, json!(mark));
                outbox.commit().await?;
            }
            Ok(())
        };
        self.read(file, name, send).await
    }

    fn key_of(&self, value: &Data) -> Result<Data> {
        let field = |name: &String| {
            Ok((
                name.as_str().into(),
                value.field(name).ok_or_else(|| Error::record(format_args!("it has no field {name}")))?,
            ))
        };
        let fields = self.key_fields.iter().map(field).collect::<Result<Vec<_>>>()?;
        Ok(if fields.is_empty() { Data::NULL } else { Data::from_fields(None, fields) })
    }

    fn kind_of(&self, name: &OsString) -> Result<files::Kind> {
        let by_extension = || kind_named(&Path::new(name).extension()?.to_string_lossy());
        self.kind
            .or_else(by_extension)
            .ok_or_else(|| Error::setting("input.format", "it is needed, since the extension says nothing"))
    }

    /// The reader calls back, so it has a thread of its own.
    async fn read(
        &self,
        file: &File,
        name: &OsString,
        mut take: impl AsyncFnMut(u64, Value) -> Result<()>,
    ) -> Result<()> {
        let (mut file, kind, options) = (file.try_clone()?, self.kind_of(name)?, self.options.clone());
        file.rewind()?;
        let (sender, mut records) = mpsc::channel(WAITING_RECORDS);
        let reading = tokio::task::spawn_blocking(move || {
            files::read(file, kind, &options, &mut |line, value| sender.blocking_send((line, value)).is_ok())
        });
        while let Some((line, value)) = records.recv().await {
            take(line, value).await?;
        }
        reading.await?.map_err(|error| {
            Error::record(OPTIONS.iter().fold(error.to_string(), |text, (flag, key)| text.replace(flag, key)))
        })
    }
}

fn checksum(mut file: &File, bytes: u64) -> io::Result<u32> {
    let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
    file.rewind()?;
    io::copy(&mut file.take(bytes), &mut digest).map(|_| digest.finalize() as u32)
}

fn strings_like(row: &Value) -> Arc<Schema> {
    let (Value::Struct(cells), string) = (row, Arc::new(Schema::of(Kind::String).optional(true))) else {
        unreachable!("a row has cells")
    };
    Schema::of(Kind::Struct(cells.iter().map(|(name, _)| Field::new(name.clone(), string.clone())).collect()))
        .into()
}
