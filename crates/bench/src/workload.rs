//! The named loads.

use std::time::Duration;

use anyhow::{Result, ensure};
use kasen_wire::records::Compression;
use serde::Serialize;

use crate::Args;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// 1 KiB records, 256 to a batch
    Bulk,
    /// 100-byte records, 160 to a batch
    Small,
    /// 100-byte records with keys, 4 to a batch, 100 partitions in each request, 20 connections
    Keyed,
    /// One 100-byte record to a request, 20 connections
    Single,
    /// `small`, compressed with lz4
    Lz4,
    /// `small`, compressed with zstd
    Zstd,
    /// `single`, on a topic with flush.messages=1
    Fsync,
    /// Reads what `bulk` wrote four times over, in 1 MiB fetches
    Fetch,
    /// Four readers follow one writer of `bulk` batches
    Tail,
    /// One record at a time at a fixed rate, timed from its planned send to its reader
    Latency,
}

/// What happens while the clock runs.
#[derive(Clone, Copy)]
pub enum Timed {
    Writing,
    Reading { passes: usize },
    Following { readers: usize },
    Delivery { interval: Duration },
}

#[derive(Clone, Copy)]
pub struct Load {
    pub timed: Timed,
    pub requests: u64,
    pub value_bytes: usize,
    pub records_per_batch: u64,
    pub compression: Compression,
    /// Records have keys, and a request has a batch for every partition instead of one.
    pub is_keyed: bool,
    pub partitions: u16,
    pub connections: u16,
    /// Unanswered requests on each connection.
    pub in_flight: u64,
    pub topic_settings: &'static [(&'static str, &'static str)],
}

const SMALL: Load = Load {
    timed: Timed::Writing,
    requests: 20_000,
    value_bytes: 100,
    records_per_batch: 160,
    compression: Compression::None,
    is_keyed: false,
    partitions: 4,
    connections: 4,
    in_flight: 5,
    topic_settings: &[],
};
const BULK: Load = Load { requests: 4_000, value_bytes: 1024, records_per_batch: 256, ..SMALL };
const SINGLE: Load =
    Load { requests: 80_000, records_per_batch: 1, partitions: 1, connections: 20, in_flight: 1, ..SMALL };

impl Load {
    pub fn of(args: &Args) -> Result<Load> {
        let interval = Duration::from_secs(1) / args.rate.map_or(200, u32::from);
        let mut load = match args.workload {
            Workload::Bulk => BULK,
            Workload::Small => SMALL,
            Workload::Keyed => {
                Load { requests: 3_000, records_per_batch: 4, is_keyed: true, partitions: 100, ..SINGLE }
            }
            Workload::Single => SINGLE,
            Workload::Lz4 => Load { compression: Compression::Lz4, ..SMALL },
            Workload::Zstd => Load { compression: Compression::Zstd, ..SMALL },
            Workload::Fsync => {
                Load { requests: 32_000, topic_settings: &[("flush.messages", "1")], ..SINGLE }
            }
            Workload::Fetch => Load { timed: Timed::Reading { passes: 4 }, ..BULK },
            Workload::Tail => {
                let timed = Timed::Following { readers: 4 };
                Load { timed, partitions: 1, connections: 1, in_flight: 1, ..BULK }
            }
            Workload::Latency => {
                Load { timed: Timed::Delivery { interval }, requests: 2_000, connections: 1, ..SINGLE }
            }
        };
        load.requests = args.requests.map_or(load.requests, u64::from);
        load.connections = args.connections.map_or(load.connections, u16::from);
        if !load.is_keyed {
            load.partitions = load.partitions.min(load.connections);
        }
        load.partitions = args.partitions.map_or(load.partitions, u16::from);
        if args.workload == Workload::Latency {
            ensure!(
                load.connections == 1,
                "the latency workload has one connection; leave out --connections"
            );
        } else {
            ensure!(args.rate.is_none(), "only the latency workload has a fixed rate; leave out --rate");
        }
        load.ensure_reaches(load.partitions.into())?;
        Ok(load)
    }

    /// Without keys a connection writes to one partition, so further partitions would stay empty.
    pub fn ensure_reaches(&self, partitions: usize) -> Result<()> {
        ensure!(
            partitions == 1 || !matches!(self.timed, Timed::Delivery { .. }),
            "the latency workload writes to one partition, not {partitions}; use a topic with one"
        );
        ensure!(
            self.is_keyed || partitions <= self.connections.into(),
            "each of the {partitions} partitions needs a connection; pass --connections {partitions} or more"
        );
        Ok(())
    }
}
