//! A query whose rows go to one client. It runs where it was asked, on all partitions, with its state in memory, so
//! it starts at once and leaves nothing behind.

use std::sync::Arc;

use kasen_streams::codec::{Codec, Ignored};
use kasen_streams::{BoxError, Builder, Config, RawRecord, TestDriver, Topic};
use serde::{Deserialize, Serialize};

use super::{Compiler, LOG_TOPIC, Position, TimeReader, configure, finish, flow};
use crate::catalog::SourceKind;
use crate::format::Registry;
use crate::plan::{Read, Selection};
use crate::settings::Settings;
use crate::{Reason, Result, Row};

/// No topic can have two dots for its name and more, but the library takes it.
const OUTPUT: &str = "..";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emitted {
    pub row: Row,
    /// The row is deleted from the table, and only its key is left.
    pub is_tombstone: bool,
}

struct Packed;

impl Codec<Emitted> for Packed {
    fn decode(&self, bytes: &[u8]) -> std::result::Result<Emitted, BoxError> {
        Ok(rmp_serde::from_slice(bytes)?)
    }

    fn encode(&self, emitted: &Emitted, out: &mut Vec<u8>) -> std::result::Result<(), BoxError> {
        Ok(rmp_serde::encode::write(out, emitted)?)
    }

    fn format(&self) -> String {
        "a row".into()
    }
}

pub struct Transient {
    driver: TestDriver,
    output: Topic<(), Emitted>,
    position: Position,
}

impl Transient {
    pub fn new(
        id: &str,
        selection: &Selection,
        registry: &Arc<dyn Registry>,
        settings: &Settings,
        memory_bytes: usize,
    ) -> Result<Transient> {
        let (builder, position, output) =
            (Builder::new(), Position::default(), Topic::new(OUTPUT, Ignored, Packed));
        let mut compiler =
            Compiler { builder: &builder, registry, settings, position: Some(position.clone()), named: 0 };
        let (remains, is_table) = (flow::columns(&selection.remains)?, selection.kind == SourceKind::Table);
        let emitted = move |key, row: Option<Row>| match row {
            Some(row) => Some(((), Emitted { row, is_tombstone: false })),
            None => is_table.then(|| ((), Emitted { row: remains(&key, &[]), is_tombstone: true })),
        };
        compiler.step(&selection.root)?.into_records().flat_map(emitted).to(&output);
        let mut config = Config::new("transient", "");
        configure(&mut config, id, memory_bytes);
        Ok(Transient { driver: TestDriver::with_config(finish(builder)?, config), output, position })
    }

    /// For putting the records of several partitions in order before they are processed.
    pub fn time_reader(
        read: &Read,
        registry: &Arc<dyn Registry>,
        settings: &Settings,
    ) -> Result<Option<TimeReader>> {
        Compiler { builder: &Builder::new(), registry, settings, position: None, named: 0 }.time_reader(read)
    }

    pub fn process(&mut self, topic: &str, position: (i32, i64), record: RawRecord) -> Result<Vec<Emitted>> {
        *self.position.lock() = position;
        self.driver.send_raw(topic, record).map_err(|error| Reason::Unavailable.because(error))?;
        Ok(self.driver.read(&self.output).into_iter().filter_map(|output| output.value).collect())
    }

    /// What it has for the processing log. The positions in it are those of its own count.
    pub fn take_log(&mut self) -> Vec<RawRecord> {
        self.driver.read_raw(LOG_TOPIC)
    }

    pub fn memory_bytes(&self) -> usize {
        self.driver.memory_bytes()
    }
}
