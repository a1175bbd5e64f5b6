//! Runs cases through the test driver, as `java/Oracle.java` does. interop/README.md has their format.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kasen_streams::codec::{Nullable, Text};
use kasen_streams::{Builder, JoinWindow, Sessions, Stream, Table, TestDriver, Topic, Windows};

type Results<'a> = Stream<'a, String, Option<String>>;

struct Case<'a> {
    kind: &'a str,
    variant: &'a str,
    first: Duration,
    second: Duration,
    grace: Duration,
}

fn topic(name: &str) -> Topic<String, String> {
    Topic::new(name, Text, Text)
}

pub fn run() -> Result<()> {
    let (mut lines, mut out) = (io::stdin().lock().lines(), io::BufWriter::new(io::stdout().lock()));
    let output = Topic::new("out", Text, Nullable(Text));
    while let Some(heading) = lines.next().transpose()? {
        writeln!(out, "{heading}")?;
        let [_, kind, variant, first, second, grace] = words(&heading)?;
        let [first, second, grace] =
            [first, second, grace].map(|text| text.parse().map(Duration::from_millis));
        let builder = Builder::new();
        build(&builder, &Case { kind, variant, first: first?, second: second?, grace: grace? })?.to(&output);
        let mut driver = TestDriver::new(builder.build()?);
        while let Some(line) = lines.next().transpose()?.filter(|line| !line.is_empty()) {
            writeln!(out, "{line}")?;
            match words(&line)? {
                [name, key, "null", time] => driver.delete(&topic(name), key.into(), time.parse()?)?,
                [name, key, value, time] => {
                    driver.send(&topic(name), key.into(), value.into(), time.parse()?)?
                }
            }
            for result in driver.read(&output) {
                writeln!(out, "> {} {} {}", result.key, shown(result.value.flatten()), result.time)?;
            }
        }
        writeln!(out)?;
    }
    Ok(out.flush()?)
}

fn words<const N: usize>(line: &str) -> Result<[&str; N]> {
    Vec::from_iter(line.split(' '))
        .try_into()
        .ok()
        .with_context(|| format!("{line:?} does not have {N} words"))
}

fn shown(value: impl Into<Option<String>>) -> String {
    value.into().unwrap_or_else(|| "null".into())
}

fn pair(left: impl Into<Option<String>>, right: impl Into<Option<String>>) -> String {
    format!("{}+{}", shown(left), shown(right))
}

#[expect(clippy::ptr_arg, reason = "it is passed where the topology's types are wanted")]
fn foreign_key(_: &String, value: &String) -> Option<String> {
    Some(value[..1].to_owned()).filter(|key| key != "z")
}

fn build<'a>(builder: &'a Builder, case: &Case) -> Result<Results<'a>> {
    let (stream, table) = (|name| builder.stream(&topic(name)), |name| builder.table(&topic(name)));
    let joined = match (case.kind, case.variant) {
        ("tumbling" | "hopping" | "sliding" | "session", _) => return Ok(windows(&stream("left"), case)),
        ("streams", _) => streams(&stream("left"), &stream("right"), case),
        ("lookup", "inner") => stream("left").join_table(&table("right"), pair),
        ("lookup", _) => stream("left").left_join_table(&table("right"), pair),
        ("global", "inner") => {
            stream("left").join_global(&builder.global_table(&topic("right")), foreign_key, pair)
        }
        ("global", _) => {
            stream("left").left_join_global(&builder.global_table(&topic("right")), foreign_key, pair)
        }
        _ => return Ok(tables(&table("left"), &table("right"), case)?.to_stream()),
    };
    Ok(joined.map_values(Some))
}

fn windows<'a>(
    records: &Stream<'a, String, String>,
    &Case { kind, variant, first, second, grace }: &Case,
) -> Results<'a> {
    let add = |all: String, value: String| all + &value;
    let of = |windows: Windows| records.window(windows.grace(grace)).aggregate(String::new(), add);
    let table = match kind {
        "tumbling" => of(Windows::tumbling(first)),
        "hopping" => of(Windows::hopping(first, second)),
        "sliding" => of(Windows::sliding(first)),
        _ => records.sessions(Sessions::with_gap(first).grace(grace)).aggregate(
            String::new(),
            add,
            |all, more| format!("{all}({more})"),
        ),
    };
    let results = if variant == "final" { table.final_results().map_values(Some) } else { table.to_stream() };
    results.key_by(|it, _| format!("{}@{}-{}", it.key, it.window.start, it.window.end))
}

fn streams<'a>(
    left: &Stream<'a, String, String>,
    right: &Stream<'a, String, String>,
    case: &Case,
) -> Stream<'a, String, String> {
    let window = JoinWindow::between(case.first, case.second).grace(case.grace);
    match case.variant {
        "inner" => left.join(right, window, pair),
        "left" => left.left_join(right, window, pair),
        "eager-left" => left.left_join(right, window.eager(), pair),
        "eager-outer" => left.outer_join(right, window.eager(), pair),
        _ => left.outer_join(right, window, pair),
    }
}

fn tables<'a>(
    left: &Table<'a, String, String>,
    right: &Table<'a, String, String>,
    case: &Case,
) -> Result<Table<'a, String, String>> {
    Ok(match (case.kind, case.variant) {
        ("tables", "inner") => left.join(right, pair),
        ("tables", "left") => left.left_join(right, pair),
        ("tables", "outer") => left.outer_join(right, pair),
        ("foreign", "inner") => left.join_foreign(right, foreign_key, pair),
        ("foreign", "left") => left.left_join_foreign(right, foreign_key, pair),
        ("rows", "filter") => left.filter(|_, value| value.as_str() < "c").map_values(|_, value| value + "!"),
        ("rows", "regroup") => left.group_by(|_, value| (value[..1].to_owned(), value)).aggregate(
            String::new(),
            |all, value| format!("{all}{value},"),
            |all, value| all.replace(&format!("{value},"), ""),
        ),
        (kind, variant) => bail!("no such case: {kind} {variant}"),
    })
}
