//! Checks our codec against Kafka's Java classes: the same bytes, and the same numbers under the same names.

use std::collections::BTreeSet;
use std::io::stdin;

use anyhow::{Context, Result, bail, ensure};
use kasen_wire::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kasen_wire::{ApiKey, Decoder, Encoder, ErrorCode, Message, Request, Visitor};

use crate::tree::Tree;

struct Sample<'a> {
    name: &'a str,
    version: i16,
    bytes: Vec<u8>,
    /// Java's `toString()`.
    shown: &'a str,
}

pub fn run() -> Result<()> {
    let mut seen = BTreeSet::new();
    for line in stdin().lines() {
        match *line?.splitn(4, ' ').collect::<Vec<_>>() {
            ["error", code, name, retriable] => {
                let code = ErrorCode(code.parse()?);
                ensure!(code.name() == name && code.is_retriable() == retriable.parse()?, "{name} differs");
            }
            [name, version, bytes, shown] => {
                let sample = Sample { name, version: version.parse()?, bytes: hex::decode(bytes)?, shown };
                seen.insert((name.to_owned(), sample.version));
                sample.check().with_context(|| format!("{name} version {version}: {shown}"))?;
            }
            ref other => bail!("{other:?} is not a sample"),
        }
    }
    for api in ApiKey::ALL {
        for (version, half) in
            api.versions().flat_map(|version| [(version, "Request"), (version, "Response")])
        {
            ensure!(
                seen.contains(&(format!("{api}{half}"), version)),
                "Kafka has no {api}{half} version {version}"
            );
        }
    }
    println!("{} versions of messages agree", seen.len());
    Ok(())
}

impl Sample<'_> {
    fn check(&self) -> Result<()> {
        match self.name {
            "Subscription" => self.check_as::<ConsumerProtocolSubscription>(),
            "Assignment" => self.check_as::<ConsumerProtocolAssignment>(),
            name => {
                let api = name.strip_suffix("Request").or(name.strip_suffix("Response"));
                ApiKey::ALL
                    .iter()
                    .find(|key| Some(key.name()) == api)
                    .context("we lack this message")?
                    .visit(self)
            }
        }
    }

    fn check_as<M: Message>(&self) -> Result<()> {
        ensure!(M::VERSIONS.contains(&self.version), "we lack this version");
        let message = M::decode(&mut Decoder::new(self.bytes.clone().into()), self.version)?;
        let mut out = Encoder::default();
        message.encode(&mut out, self.version);
        ensure!(out.bytes == self.bytes, "we write other bytes for {message:?}");

        // This also covers the defaults of the fields that the version lacks.
        let tree = Tree::of(&message);
        // Java shows the size of records as if it were a field.
        let shown = self.shown.replace("Records(size=", "Records(");
        let java = shown.split([',', '(', ')']).filter_map(|field| field.trim().split_once('='));
        ensure!(numbers(java) == numbers(tree.scalar_fields().into_iter()), "we read {message:?}");
        Ok(())
    }
}

impl Visitor for &Sample<'_> {
    type Output = Result<()>;

    fn visit<R: Request>(self) -> Result<()> {
        if self.name.ends_with("Request") { self.check_as::<R>() } else { self.check_as::<R::Response>() }
    }
}

/// The integers and booleans, sorted, with names that are the same in both languages.
fn numbers<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<(String, &'a str)> {
    let mut numbers: Vec<_> = fields
        .filter(|(_, value)| value.parse::<i64>().is_ok() || value.parse::<bool>().is_ok())
        .map(|(name, value)| (name.trim_start_matches("r#").replace('_', "").to_lowercase(), value))
        // We show error codes by name.
        .filter(|(name, _)| !name.ends_with("errorcode"))
        .collect();
    numbers.sort();
    numbers
}
