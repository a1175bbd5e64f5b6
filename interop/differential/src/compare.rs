//! Runs every scenario against both brokers and sets the transcripts side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::thread;

use anyhow::{Context, Result, ensure};
use kasen_wire::ApiKey;
use wildmatch::WildMatch;

use crate::normalise::Facts;
use crate::probe::Transcript;
use crate::{advertised, scenarios};

const DELIBERATE: &str = include_str!("../deliberate.txt");

/// Each difference, with the versions in which it shows.
type Differences = BTreeMap<String, Vec<i16>>;

pub fn run(kasen: SocketAddr, kafka: SocketAddr, only: &str) -> Result<()> {
    let ours = advertised::ask(kasen)?;
    advertised::compare(&ours, &advertised::ask(kafka)?)?;
    let (mut differences, mut answers) = (Differences::new(), 0);
    for (&api, versions) in ours.iter().filter(|(api, _)| api.name().contains(only)) {
        for version in versions.clone() {
            let found = match run_on_both(kasen, kafka, api, version) {
                Ok([ours, theirs]) => {
                    answers += ours.len();
                    differences_between(&ours, &theirs)
                }
                Err(error) => vec![format!("{error:#}")],
            };
            for difference in found {
                differences.entry(format!("{api}: {difference}")).or_default().push(version);
            }
        }
    }
    ensure!(answers > 0 || !differences.is_empty(), "Kasen advertises none of these APIs");
    judge(&differences, only.is_empty())?;
    println!("{answers} answers agree, but for the deliberate differences");
    Ok(())
}

pub fn show(broker: SocketAddr, api: &str, version: i16) -> Result<()> {
    for (case, facts) in scenarios::run(broker, api_named(api)?, version)? {
        println!("{case}");
        facts.iter().for_each(|(path, value)| println!("    {path} = {value}"));
    }
    Ok(())
}

fn api_named(name: &str) -> Result<ApiKey> {
    ApiKey::ALL
        .iter()
        .copied()
        .find(|api| api.name() == name)
        .with_context(|| format!("{name} is not an API"))
}

fn run_on_both(kasen: SocketAddr, kafka: SocketAddr, api: ApiKey, version: i16) -> Result<[Transcript; 2]> {
    let theirs = thread::spawn(move || scenarios::run(kafka, api, version));
    let ours = scenarios::run(kasen, api, version);
    let theirs = theirs.join().expect("a scenario panicked");
    Ok([ours.context("on Kasen")?, theirs.context("on Kafka")?])
}

fn differences_between(ours: &Transcript, theirs: &Transcript) -> Vec<String> {
    let mut found = BTreeSet::new();
    let nothing = Facts::new();
    for case in ours.keys().chain(theirs.keys()) {
        let [ours, theirs] = [ours, theirs].map(|transcript| transcript.get(case).unwrap_or(&nothing));
        for path in ours.keys().chain(theirs.keys()).filter(|path| ours.get(*path) != theirs.get(*path)) {
            // What one side lacks altogether is reported once, and not field by field.
            let ends = path.match_indices(']').map(|(at, _)| at + 1);
            let lacking = |item: &&str| {
                [ours, theirs].iter().any(|facts| !facts.keys().any(|key| key.starts_with(item)))
            };
            let hung_up = ours.contains_key("") || theirs.contains_key("");
            let path = if hung_up { "" } else { ends.map(|end| &path[..end]).find(lacking).unwrap_or(path) };
            let [ours, theirs] = [ours, theirs].map(|facts| describe(facts, path));
            found.insert(format!("{case}: {path}: Kasen {ours}, Kafka {theirs}").replace(": : ", ": "));
        }
    }
    found.into_iter().collect()
}

fn describe<'a>(facts: &'a Facts, path: &str) -> &'a str {
    match facts.get(path) {
        Some(value) => value,
        None if path.is_empty() => "answers",
        None if facts.keys().any(|key| key.starts_with(path)) => "has it",
        None => "lacks it",
    }
}

/// Fails on a difference that is not listed and, after a complete run, on a listed one that is gone.
fn judge(differences: &Differences, complete: bool) -> Result<()> {
    let patterns = DELIBERATE.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let patterns: Vec<_> = patterns.map(WildMatch::new).collect();
    let mut faults = 0;
    for (difference, versions) in differences {
        if !patterns.iter().any(|pattern| pattern.matches(difference)) {
            println!("{difference} (versions {versions:?})");
            faults += 1;
        }
    }
    for pattern in patterns.iter().filter(|_| complete) {
        if !differences.keys().any(|difference| pattern.matches(difference)) {
            println!("no longer differs: {pattern}");
            faults += 1;
        }
    }
    ensure!(faults == 0, "{faults} findings disagree with interop/differential/deliberate.txt");
    Ok(())
}

#[cfg(test)]
mod tests {
    use kasen_wire::messages::MetadataResponse;
    use kasen_wire::messages::metadata_response::MetadataResponseTopic;
    use kasen_wire::{ErrorCode, Uuid};

    use super::*;
    use crate::normalise::Normaliser;
    use crate::tree::Tree;

    fn transcript(topics: &[(&str, u8, ErrorCode)]) -> Transcript {
        let topic = |&(name, id, error_code): &(&str, u8, ErrorCode)| MetadataResponseTopic {
            name: Some(format!("run-{name}")),
            topic_id: Uuid([id; 16]),
            error_code,
            ..Default::default()
        };
        let response = MetadataResponse { topics: topics.iter().map(topic).collect(), ..Default::default() };
        [("case".to_owned(), Normaliser::new("run-", 0).facts(&Tree::of(&response)))].into()
    }

    #[test]
    fn order_and_made_up_ids_do_not_count_but_all_else_does() {
        const FINE: ErrorCode = ErrorCode::NONE;
        let kafka = transcript(&[("a", 1, FINE), ("b", 2, FINE)]);
        let found = |topics: &[_]| differences_between(&transcript(topics), &kafka).join("; ");
        assert_eq!(found(&[("b", 8, FINE), ("a", 9, FINE)]), "");
        assert_eq!(found(&[("a", 1, FINE)]), "case: topics[b]: Kasen lacks it, Kafka has it");
        assert_eq!(
            found(&[("a", 1, FINE), ("b", 1, FINE)]),
            "case: topics[b].topic_id: Kasen topic#1, Kafka topic#2"
        );
        assert_eq!(
            found(&[("a", 1, ErrorCode::CORRUPT_MESSAGE), ("b", 2, FINE)]),
            "case: topics[a].error_code: Kasen CORRUPT_MESSAGE, Kafka NONE"
        );
    }

    #[test]
    fn an_unlisted_difference_fails_and_so_does_a_listed_one_that_is_gone() {
        assert!(judge(&Differences::new(), false).is_ok());
        assert!(judge(&Differences::new(), true).is_err());
        assert!(judge(&[("Fetch: case: Kasen 1, Kafka 2".to_owned(), vec![4])].into(), false).is_err());
    }
}
