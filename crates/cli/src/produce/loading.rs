//! Reading a file of records, and encoding each in the topic's format.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kasen_formats::{Schema, Value, delimited, files, framing, json, primitive, xml};
use tokio::sync::mpsc;

use super::shape::Shape;
use super::{Args, Feed, Item};
use crate::format::Format;
use crate::schema::registry::{Entry, Registry, if_found};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Loading records")]
pub struct Loading {
    /// Take each record's key from this field
    #[arg(long, value_name = "NAME")]
    key_field: Option<String>,

    /// How that key is stored [default: text]
    #[arg(long, value_enum, value_name = "FORMAT", requires = "key_field")]
    key_format: Option<Format>,

    /// Register this schema for the values and use it [default: the subject's latest]
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,

    /// Use the schema with this id for the values
    #[arg(long, value_name = "ID", conflicts_with_all = ["schema", "subject"])]
    schema_id: Option<i32>,

    /// The subject of the values [default: TOPIC-value]
    #[arg(long)]
    subject: Option<String>,

    /// Which of a Protobuf schema's messages the values are [default: the first]
    #[arg(long, value_name = "NAME")]
    message: Option<String>,

    #[command(flatten)]
    pub shape: Shape,
}

struct Encoder {
    format: Format,
    /// With its id and the message.
    schema: Option<(i32, Schema, usize)>,
}

impl Encoder {
    async fn new(format: Format, args: &Args, subject: String, choice: &Loading) -> Result<Encoder> {
        let Some(kind) = format.schema_type() else {
            let is_chosen = choice.schema.is_some()
                || choice.schema_id.is_some()
                || choice.subject.is_some()
                || choice.message.is_some();
            ensure!(!is_chosen, "a schema needs --format avro, protobuf or json-schema");
            return Ok(Encoder { format, schema: None });
        };
        let registry = Registry(args.target.api()?.into());
        let entry = match (&choice.schema, choice.schema_id) {
            (Some(path), _) => {
                let registered = registry.register(&subject, &Entry::from_file(path, kind)?, false).await?;
                registry.by_id(registered.id.unwrap_or_default()).await?
            }
            (_, Some(id)) => registry.by_id(id).await?,
            _ => if_found(registry.version(&subject, "latest").await)?.with_context(|| {
                format!("{subject} has no schema; register one with `kasen schema register`")
            })?,
        };
        let id = entry.id.context("the registry gave no id; check --url")?;
        ensure!(
            entry.schema_type == kind,
            "schema {id} is {}, not {kind}; change the format",
            entry.schema_type
        );
        let schema = registry.compile(&entry).await?;
        let message = schema.message(choice.message.as_deref())?;
        Ok(Encoder { format, schema: Some((id, schema, message)) })
    }

    fn encode(&self, value: &Value) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (self.format, &self.schema) {
            _ if *value == Value::Null => return Ok(None),
            (_, Some((id, schema, message))) => framing::encode(*id, schema, *message, value)?,
            (Format::Xml, _) => xml::encode(value, "record")?.into(),
            (Format::Csv, _) => delimited::encode(value, b',')?.into(),
            (format, _) if let Some(number) = format.primitive() => primitive::encode(value, &number)?,
            (format, _)
                if format.is_plain()
                    && let Some(text) = value.spelling() =>
            {
                format.read(text.as_bytes())?.into_owned()
            }
            _ => json::encode(value).into(),
        }))
    }
}

pub async fn read(args: &Args, format: Format, file: Option<&Path>) -> Result<Feed> {
    let Args { topic, loading, .. } = args;
    if args.key_separator.is_some() || args.null_marker.is_some() || args.skip_empty {
        bail!(
            "--key-separator, --null-marker and --skip-empty are for lines of text; for a key, use --key-field"
        );
    }
    let (kind, (name, input)) = (loading.shape.kind(file)?, super::open(file)?);
    let options = loading.shape.options(args.encoding);
    let subject = loading.subject.clone().unwrap_or_else(|| format!("{topic}-value"));
    let keys = Encoder::new(
        loading.key_format.unwrap_or(Format::Text),
        args,
        format!("{topic}-key"),
        &Loading::default(),
    )
    .await?;
    let (values, key_field) =
        (Encoder::new(format, args, subject, loading).await?, loading.key_field.clone());
    let item = move |line, record: Value| -> Result<Item> {
        let key = key_field.as_ref().map(|name| {
            record.get(name).with_context(|| format!("it has no field {name}; correct --key-field"))
        });
        let key = key.transpose()?.map(|key| keys.encode(key).context("its key")).transpose()?.flatten();
        Ok(Item { line, key, value: values.encode(&record)? })
    };
    let (sender, receiver) = mpsc::channel(256);
    std::thread::spawn(move || {
        let outcome = files::read(input, kind, &options, &mut |line, record| {
            let item = item(line, record).with_context(|| format!("line {line} of {name}"));
            let is_sound = item.is_ok();
            sender.blocking_send(item.map(|item| vec![item])).is_ok() && is_sound
        });
        if let Err(error) = outcome {
            let _ = sender.blocking_send(Err(anyhow!("cannot read {name}: {error}")));
        }
    });
    Ok(receiver)
}
