//! How long a pull query takes, and what a heavy query does to the broker beside it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Site;
use crate::bench::Bench;
use crate::bench::server::Kind;
use crate::bench::table::{Rounds, Table, Target};

const CALLS: u64 = 5_000;
/// Nexmark's first auction.
const FIRST_KEY: u64 = 1000;
/// Three events in fifty are auctions, and not all have bids.
const EVENTS_PER_KEY: u64 = 20;
const LATENCY_RECORDS: u64 = 2_000;
/// Each bid updates thirty windows, and each update is written.
const HEAVY: &str = "CREATE TABLE heavy AS SELECT bidder, COUNT(*) AS bids, MAX(price) AS most FROM bid
                     WINDOW HOPPING (SIZE 60 SECONDS, ADVANCE BY 2 SECONDS) GROUP BY bidder;";

/// Returns the body, and the microseconds until its last byte.
fn call(socket: &mut BufReader<TcpStream>, line: &str, body: &str) -> Result<(String, f64)> {
    let request =
        format!("{line} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (began, mut head) = (Instant::now(), String::new());
    socket.get_mut().write_all(request.as_bytes())?;
    while socket.read_line(&mut head)? > 2 {}
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "))
        .context("the answer has no length")?;
    let mut answer = vec![0; length.parse()?];
    socket.read_exact(&mut answer)?;
    let micros = began.elapsed().as_secs_f64() * 1e6;
    ensure!(head.starts_with("HTTP/1.1 200"), "{line} is answered with {head}");
    Ok((String::from_utf8(answer)?, micros))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut site = Site::start(bench, &[])?;
    pulls(bench, &mut site, table)?;
    let p99 = |site: &mut Site| {
        let report = bench.generator.run(&mut site.server, "latency", bench.scaled(LATENCY_RECORDS), &[])?;
        anyhow::Ok(report.latency_ms.context("there is no latency")?.p99)
    };
    let mut rounds = Rounds::new();
    for _ in 0..bench.rounds {
        let alone = p99(&mut site)?;
        site.execute(HEAVY)?;
        rounds.push(Kind::Kasen, (alone, p99(&mut site)?));
        ensure!(!site.has_caught_up("heavy")?, "the query ended before the measurement; raise --scale");
        site.execute("DROP TABLE heavy DELETE TOPIC;")?;
        site.server.wait_for_removal_of(kasen_wire::service_topics::QUERY_PREFIX)?;
    }
    table.row("sql", "broker p99 ms, no query", Target::None, &rounds, |it| it.0);
    table.row("sql", "broker p99 ms, under a heavy query", Target::None, &rounds, |it| it.1);
    table.row("sql", "the second over the first", Target::AtMost(2.0), &rounds, |it| it.1 / it.0);
    Ok(())
}

fn pulls(bench: &Bench, site: &mut Site, table: &mut Table) -> Result<()> {
    site.execute(
        "CREATE TABLE auctions AS SELECT k, COUNT(*) AS n, MAX(reserve) AS reserve FROM auction GROUP BY k;",
    )?;
    site.await_query("auctions")?;
    let (socket, mut rounds) = (TcpStream::connect(site.server.cluster()?.nodes[0].http)?, Rounds::new());
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    for round in 0..=bench.rounds {
        let (mut bare, mut pulled) = (Vec::new(), Vec::new());
        for number in 0..CALLS {
            let key = FIRST_KEY + number.wrapping_mul(7919) % (site.events / EVENTS_PER_KEY);
            let request = json!({ "ksql": format!("SELECT * FROM auctions WHERE k = {key};") }).to_string();
            let (answer, micros) = call(&mut socket, "POST /query", &request)?;
            ensure!(answer.contains(&format!("[{key},1,")), "the answer for {key} is {answer}");
            pulled.push(micros);
            bare.push(call(&mut socket, "GET /live", "")?.1);
        }
        if round > 0 {
            rounds.push(Kind::Kasen, (median(bare), median(pulled)));
        }
    }
    table.row("sql", "median µs of a bare HTTP round trip", Target::None, &rounds, |it| it.0);
    table.row("sql", "median µs of a pull query by key", Target::None, &rounds, |it| it.1);
    table.row("sql", "the second over the first", Target::AtMost(3.0), &rounds, |it| it.1 / it.0);
    site.execute("DROP TABLE auctions DELETE TOPIC;").map(drop)
}
