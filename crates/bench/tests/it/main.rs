//! The floor must do the whole job, or comparing a broker with it would mean nothing.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use clap::Parser;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: kasen_bench::Args,
}

struct Floor(Child);

impl Drop for Floor {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
async fn the_floor_gives_back_what_every_workload_writes() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kasen-floor"));
    let mut floor = Floor(command.arg(folder.path()).stdout(Stdio::piped()).spawn().unwrap());
    let address = BufReader::new(floor.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    // The workload, records to a request, and how often each is read.
    let workloads = [
        ("bulk", 256, 1),
        ("small", 160, 1),
        ("keyed", 400, 1),
        ("single", 1, 1),
        ("lz4", 160, 1),
        ("zstd", 160, 1),
        ("fsync", 1, 1),
        ("fetch", 256, 4),
        ("tail", 256, 4),
        ("latency", 1, 1),
    ];
    for (workload, records, reads) in workloads {
        let command_line = CommandLine::parse_from(["bench", workload, "-b", &address, "--requests", "23"]);
        let report = kasen_bench::measure(&command_line.args, std::future::pending()).await.expect(workload);
        assert_eq!(report.records_written, 23 * records, "{workload}");
        assert_eq!(report.records_read, 23 * records * reads, "{workload}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "every topic is deleted");
}
