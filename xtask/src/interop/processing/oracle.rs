//! The same seeded records through both test drivers, whose output must agree record for record.

use std::fmt::Write;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::interop::Session;
use crate::jvm::{Jars, STREAMS_PROGRAMS};
use crate::process::Run;
use crate::workspace;

const RECORDS: usize = 120;
const TIMEOUT: Duration = Duration::from_mins(30);
/// How many lines before a difference are shown.
const CONTEXT: usize = 30;

const EMITS: &[&str] = &["changes", "final"];
const KINDS: &[(&str, &[&str])] = &[
    ("tumbling", EMITS),
    ("hopping", EMITS),
    ("sliding", EMITS),
    ("session", EMITS),
    ("streams", &["inner", "left", "outer", "eager-left", "eager-outer"]),
    ("lookup", &["inner", "left"]),
    ("global", &["inner", "left"]),
    ("tables", &["inner", "left", "outer"]),
    ("foreign", &["inner", "left"]),
    ("rows", &["filter", "regroup"]),
];

pub fn run(session: &mut Session) -> Result<()> {
    let seeds = if session.full { 40 } else { 4 };
    let kinds =
        KINDS.iter().flat_map(|(kind, variants)| variants.iter().map(move |variant| (*kind, *variant)));
    let kinds =
        Vec::from_iter(kinds.filter(|(kind, variant)| format!("{kind} {variant}").contains(&session.only)));
    let cases = String::from_iter(kinds.iter().flat_map(|kind| (0..seeds).map(|seed| case(*kind, seed))));

    let (jars, folder) = (Jars::streams()?, workspace::scratch()?);
    let mut oracle = jars.compile(STREAMS_PROGRAMS)?.program("Oracle");
    let theirs = oracle.current_dir(folder.path()).run_with_input(cases.as_bytes(), TIMEOUT)?;
    let ours = Command::new(workspace::dev_binary(super::JOBS)?)
        .arg("oracle")
        .run_with_input(cases.as_bytes(), TIMEOUT)?;
    let [theirs, ours] = [&theirs, &ours].map(|output| Vec::from_iter(output.split_terminator("\n\n")));
    ensure!(theirs.len() == kinds.len() * seeds && ours.len() == theirs.len(), "not every case was run");
    for (((kind, variant), theirs), ours) in kinds.iter().zip(theirs.chunks(seeds)).zip(ours.chunks(seeds)) {
        let results = theirs.iter().map(|case| case.matches("\n> ").count()).sum::<usize>();
        let compare =
            if *kind == "streams" && ["left", "outer"].contains(variant) { compare_waiting } else { compare };
        let outcome =
            theirs.iter().zip(ours).try_for_each(|(theirs, ours)| compare(theirs, ours)).and_then(|()| {
                ensure!(results >= seeds * RECORDS / 20, "only {results} results say too little");
                Ok(())
            });
        session.record(&format!("{kind}, {variant}: {results} results agree with Kafka Streams'"), outcome);
    }
    Ok(())
}

/// Times are small, so that records often fall on a boundary. Some are out of order, and some later than any grace.
fn case((kind, variant): (&str, &str), seed: usize) -> String {
    let mut random = StdRng::seed_from_u64(seed as u64);
    let first = random.random_range(2..20);
    let second = if kind == "hopping" {
        random.random_range(1..=first)
    } else {
        *[first, 0, 5, 25].choose(&mut random).expect("there are some")
    };
    let grace = [0, random.random_range(1..10), random.random_range(10..40)][seed % 3];
    let mut text = format!("case {kind} {variant} {first} {second} {grace}\n");
    let (has_right, left_is_table) =
        (!EMITS.contains(&variant) && kind != "rows", ["tables", "foreign", "rows"].contains(&kind));
    let mut now = 0i64;
    for number in 0..RECORDS {
        now += if random.random_bool(0.05) { random.random_range(0..80) } else { random.random_range(0..4) };
        let delay = [0, 0, random.random_range(0..8), random.random_range(0..60)][random.random_range(0..4)];
        let is_right = has_right && random.random_bool(0.5);
        let is_row = if is_right { kind != "streams" } else { left_is_table };
        let mut letter = |letters: &[u8]| char::from(*letters.choose(&mut random).expect("there are some"));
        let (key, value) = (letter(b"abc"), format!("{}{number}", letter(b"abcdz")));
        let value = if is_row && random.random_bool(0.25) { "null" } else { &value };
        writeln!(text, "{} {key} {value} {}", if is_right { "right" } else { "left" }, (now - delay).max(0))
            .expect("a string takes any text");
    }
    if kind == "streams" {
        // These close every window. They match each other, so that none is left waiting.
        text += &format!("left end end {0}\nright end end {0}\n", now + 1000);
    }
    text + "\n"
}

fn compare(theirs: &str, ours: &str) -> Result<()> {
    let [theirs, ours] = [theirs, ours].map(|case| Vec::from_iter(case.lines().chain(["the end"])));
    let Some(at) = theirs.iter().zip(&ours).position(|(theirs, ours)| theirs != ours) else { return Ok(()) };
    let before = theirs[at.saturating_sub(CONTEXT).max(1).min(at)..at].join("\n");
    bail!(
        "{}\n{before}\nKafka Streams goes on with: {}\nkasen-streams goes on with: {}",
        theirs[0],
        theirs[at],
        ours[at]
    )
}

/// Kafka Streams does not look for closed join windows after every record, so it emits some unmatched records later
/// than their windows close; or never, if a match that is too late arrives meanwhile. All else must be the same.
fn compare_waiting(theirs: &str, ours: &str) -> Result<()> {
    let is_unmatched = |line: &&str| line.contains("null");
    let [their_rest, our_rest] =
        [theirs, ours].map(|case| Vec::from_iter(case.lines().filter(|line| !is_unmatched(line))).join("\n"));
    compare(&their_rest, &our_rest)?;
    // Each with the number of inputs that came before it.
    let [their_unmatched, our_unmatched] = [theirs, ours].map(|case| {
        let numbered = case.lines().scan(0, |inputs, line| {
            *inputs += usize::from(!line.starts_with('>'));
            Some((line, *inputs))
        });
        Vec::from_iter(numbered.filter(|(line, _)| is_unmatched(line)))
    });
    let heading = ours.lines().next().unwrap_or_default();
    for (line, at) in &their_unmatched {
        ensure!(
            our_unmatched.iter().any(|ours| ours.0 == *line && ours.1 <= *at),
            "{heading}: {line} is missing after input {at}"
        );
    }
    for (line, _) in &our_unmatched {
        let value = line.split([' ', '+']).skip(2).find(|word| *word != "null");
        let later = ours
            .split_once(line)
            .map_or("", |(_, later)| later)
            .lines()
            .filter(|later| later.starts_with('>'));
        let is_matched_late =
            later.flat_map(|later| later.split([' ', '+']).skip(2).take(2)).any(|word| Some(word) == value);
        let times = our_unmatched.iter().filter(|ours| ours.0 == *line).count();
        ensure!(
            times == 1 && (is_matched_late || their_unmatched.iter().any(|theirs| theirs.0 == *line)),
            "{heading}: {line} is one too many"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_that_differs_or_is_missing_is_found() {
        let case = "case tables inner 1 1 0\nleft a b 1\n> a b+c 1";
        assert!(compare(case, case).is_ok());
        assert!(compare(case, &case.replace("b+c 1", "b+c 2")).is_err());
        assert!(compare(case, case.rsplit_once('\n').unwrap().0).is_err());
    }

    #[test]
    fn an_unmatched_record_may_only_come_sooner_or_before_a_late_match() {
        let case = |lines: [&str; 3]| {
            format!(
                "case\nleft a b1 1\nleft c d2 9\n{}right a e3 2\n{}left c f4 20\n{}",
                lines[0], lines[1], lines[2]
            )
        };
        let (alone, matched) = ("> a b1+null 1\n", "> a b1+e3 2\n");
        let (soon, late) = (case([alone, "", ""]), case(["", "", alone]));
        assert!(compare_waiting(&late, &soon).is_ok());
        assert!(compare_waiting(&soon, &late).is_err());
        assert!(compare_waiting(&case(["", "", ""]), &soon).is_err());
        assert!(compare_waiting(&case(["", matched, ""]), &case([alone, matched, ""])).is_ok());
    }
}
