//! Which APIs and versions two brokers advertise.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use kasen_wire::ApiKey::{self, *};
use kasen_wire::messages::ApiVersionsRequest;

use crate::connection::{Connection, frame};

pub type Apis = BTreeMap<ApiKey, RangeInclusive<i16>>;

/// Share groups, Streams groups, delegation tokens and client telemetry. `docs/compatibility.md` tells users.
const NOT_SERVED: &[ApiKey] = &[
    ShareGroupHeartbeat,
    ShareGroupDescribe,
    ShareFetch,
    ShareAcknowledge,
    InitializeShareGroupState,
    ReadShareGroupState,
    WriteShareGroupState,
    DeleteShareGroupState,
    ReadShareGroupStateSummary,
    DescribeShareGroupOffsets,
    AlterShareGroupOffsets,
    DeleteShareGroupOffsets,
    StreamsGroupHeartbeat,
    StreamsGroupDescribe,
    StreamsGroupTopologyDescriptionUpdate,
    CreateDelegationToken,
    RenewDelegationToken,
    ExpireDelegationToken,
    DescribeDelegationToken,
    GetTelemetrySubscriptions,
    PushTelemetry,
];

pub fn ask(broker: SocketAddr) -> Result<Apis> {
    let mut connection = Connection::open(broker)?;
    connection.send(&frame(0, &ApiVersionsRequest::default()))?;
    let response = connection.receive::<ApiVersionsRequest>(0)?.context("ApiVersions was hung up on")?;
    let known =
        |key| ApiKey::from_i16(key).with_context(|| format!("{broker} advertises the unknown API {key}"));
    response.api_keys.iter().map(|api| Ok((known(api.api_key)?, api.min_version..=api.max_version))).collect()
}

/// Fails on every API or version that only one side has, unless the whole API is left out on purpose.
pub fn compare(kasen: &Apis, kafka: &Apis) -> Result<()> {
    let mut faults = Vec::new();
    for api in BTreeSet::from_iter(kasen.keys().chain(kafka.keys())) {
        let (ours, theirs) = (kasen.get(api), kafka.get(api));
        if ours != theirs && (ours.is_some() || !NOT_SERVED.contains(api)) {
            faults.push(format!("{api}: Kasen advertises {ours:?}, Kafka {theirs:?}"));
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_api_that_is_left_out_on_purpose_may_be_missing() {
        let kafka = Apis::from([(Fetch, 4..=18), (ElectLeaders, 0..=2), (ShareFetch, 1..=2)]);
        let fault =
            |kasen: &[_]| compare(&kasen.iter().cloned().collect(), &kafka).map_err(|it| it.to_string());
        assert_eq!(fault(&[(Fetch, 4..=18), (ElectLeaders, 0..=2)]), Ok(()));
        for (kasen, culprit) in [
            (&[(Fetch, 4..=18)][..], "ElectLeaders:"),
            (&[(Fetch, 4..=17), (ElectLeaders, 0..=2)], "Fetch:"),
            (&[(Fetch, 5..=18), (ElectLeaders, 0..=2)], "Fetch:"),
            (&[(Fetch, 4..=18), (ElectLeaders, 0..=2), (ShareFetch, 1..=1)], "ShareFetch:"),
            (&[(Fetch, 4..=18), (ElectLeaders, 0..=2), (Vote, 0..=0)], "Vote:"),
        ] {
            assert!(fault(kasen).unwrap_err().starts_with(culprit), "{kasen:?}");
        }
    }
}
