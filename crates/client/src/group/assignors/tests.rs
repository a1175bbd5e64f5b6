use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn member(id: &str, topics: &[&str]) -> Applicant {
    let topics = topics.iter().map(|topic| topic.to_string()).collect();
    Applicant { member_id: id.into(), instance_id: None, topics, owned: Partitions::new(), generation: -1 }
}

fn owning(member: Applicant, generation: i32, numbers: &[i32]) -> Applicant {
    Applicant { generation, owned: numbers.iter().map(|n| TopicPartition::new("t", *n)).collect(), ..member }
}

fn numbers(assignor: Assignor, members: &[Applicant], width: i32) -> Vec<Vec<i32>> {
    let shares = assignor.assign(members, &Widths::from([("t".into(), width)]));
    shares.iter().map(|share| share.iter().map(|partition| partition.partition).collect()).collect()
}

#[test]
fn range_gives_runs_with_static_members_first() {
    let lasting = Applicant { instance_id: Some("z".into()), ..member("c", &["t"]) };
    let members = [member("b", &["t"]), member("a", &["t"]), lasting, member("d", &["other"])];
    assert_eq!(numbers(Assignor::Range, &members, 7), [vec![5, 6], vec![3, 4], vec![0, 1, 2], vec![]]);
}

#[test]
fn sticky_moves_only_what_balance_needs() {
    let [a, b, c] = ["a", "b", "c"].map(|id| member(id, &["t"]));
    let members = [owning(a, 1, &[0, 1, 2, 3]), owning(b, 1, &[4, 5, 6, 7, 8, 9]), c];
    let kept: usize = numbers(Assignor::CooperativeSticky, &members, 10).iter().map(Vec::len).sum();
    assert_eq!(kept, 7);
}

#[test]
fn sticky_trusts_the_later_claim_and_neither_of_two_equal_ones() {
    let [a, b, c] = ["a", "b", "c"].map(|id| member(id, &["t"]));
    let members = [owning(a, 1, &[0]), owning(b, 2, &[0, 1]), owning(c, 2, &[1])];
    assert_eq!(numbers(Assignor::CooperativeSticky, &members, 2), [vec![], vec![0], vec![]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sticky_settles_on_a_full_balanced_assignment_without_double_owners(
        widths in [1..12i32, 1..12i32, 1..12i32],
        subscriptions in prop::collection::vec(prop::sample::subsequence(vec!["x", "y", "z"], 1..=3), 1..7),
    ) {
        let widths: Widths = ["x", "y", "z"].map(Arc::from).into_iter().zip(widths).collect();
        let mut members = Vec::new();
        for topics in subscriptions {
            members.push(member(&members.len().to_string(), &topics));
            for round in 0.. {
                prop_assert!(round < 4, "the group keeps rebalancing");
                let shares = Assignor::CooperativeSticky.assign(&members, &widths);
                for (index, share) in shares.iter().enumerate() {
                    let mut others = (0..members.len()).filter(|other| *other != index);
                    prop_assert!(others.all(|o| share.is_disjoint(&members[o].owned) && share.is_disjoint(&shares[o])));
                    prop_assert!(share.iter().all(|partition| members[index].topics.contains(&*partition.topic)));
                }
                let revoked = members.iter().zip(&shares).any(|(member, share)| !member.owned.is_subset(share));
                members.iter_mut().zip(shares).for_each(|(member, share)| (member.owned, member.generation) = (share, 1));
                if !revoked {
                    break;
                }
            }
            let read = widths.iter().filter(|(topic, _)| readers(&members, topic).next().is_some());
            let owned: usize = members.iter().map(|member| member.owned.len()).sum();
            prop_assert_eq!(owned as i32, read.map(|(_, width)| width).sum::<i32>());
            for member in &members {
                let mut rivals = member.owned.iter().flat_map(|partition| readers(&members, &partition.topic));
                prop_assert!(rivals.all(|rival| members[rival].owned.len() + 1 >= member.owned.len()));
            }
        }
    }
}
