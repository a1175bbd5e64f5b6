//! `kasen quota`.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use clap::builder::{NonEmptyStringValueParser as NonEmpty, PossibleValuesParser};
use kasen_client::{Admin, QuotaChange, QuotaEntity, QuotaName};
use serde_json::{Value, json};

use crate::output::{Output, or_dash, table};
use crate::{Family, key_value, user_name};

const KEYS: [&str; 5] = [
    "producer_byte_rate",
    "consumer_byte_rate",
    "request_percentage",
    "controller_mutation_rate",
    "connection_creation_rate",
];

type Limits = BTreeMap<String, f64>;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Set limits, each for every broker by itself
    Set {
        #[command(flatten)]
        whom: Whom,
        /// producer_byte_rate, consumer_byte_rate, request_percentage or controller_mutation_rate, or an
        /// address's connection_creation_rate
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = limit)]
        limits: Vec<(String, f64)>,
    },
    /// List quotas: all, or those that name a user, client id or address
    List(Whom),
    /// Lift limits
    Remove {
        #[command(flatten)]
        whom: Whom,
        /// [default: all that it has]
        #[arg(value_name = "KEY", value_parser = PossibleValuesParser::new(KEYS))]
        keys: Vec<String>,
        /// Succeed if there is no such limit
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(clap::Args)]
pub struct Whom {
    /// One user
    #[arg(short, long, value_name = "NAME", value_parser = user_name)]
    user: Option<String>,
    /// Each user without a quota of its own
    #[arg(long, conflicts_with = "user")]
    default_user: bool,
    /// One client id, alone or together with the user
    #[arg(long, value_name = "ID", value_parser = NonEmpty::new())]
    client_id: Option<String>,
    /// Each client id without a quota of its own
    #[arg(long, conflicts_with = "client_id")]
    default_client_id: bool,
    /// One IP address
    #[arg(long, value_name = "ADDRESS", value_parser = NonEmpty::new(), conflicts_with_all = NOT_WITH_IP)]
    ip: Option<String>,
    /// Each address without a quota of its own
    #[arg(long, conflicts_with = "ip", conflicts_with_all = NOT_WITH_IP)]
    default_ip: bool,
}

const NOT_WITH_IP: [&str; 4] = ["user", "default_user", "client_id", "default_client_id"];

impl Whom {
    fn filter(self) -> QuotaEntity {
        let name = |named: Option<String>, is_default: bool| {
            named.map(QuotaName::Named).or(is_default.then_some(QuotaName::Default))
        };
        let mut entity = QuotaEntity::new();
        entity.user = name(self.user, self.default_user);
        entity.client_id = name(self.client_id, self.default_client_id);
        entity.ip = name(self.ip, self.default_ip);
        entity
    }

    fn entity(self) -> Result<QuotaEntity> {
        let entity = self.filter();
        ensure!(
            entity != QuotaEntity::new(),
            "the quota is for nobody; add --user, --client-id or --ip, or --default-user and the like"
        );
        Ok(entity)
    }
}

fn limit(text: &str) -> Result<(String, f64), String> {
    let (key, value) = key_value(text)?;
    if !KEYS.contains(&&*key) {
        return Err(format!("choose a key from {}", KEYS.join(", ")));
    }
    let value = value.parse().ok().filter(|value: &f64| value.is_finite() && *value > 0.0);
    Ok((key, value.ok_or("give a number above 0, without a unit")?))
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    match action {
        Action::Set { whom, limits } => {
            let (entity, limits) = (whom.entity()?, Limits::from_iter(limits));
            let changes = Vec::from_iter(limits.iter().map(|(key, value)| QuotaChange::set(key, *value)));
            target.admin().await?.alter_quota(&entity, &changes).await?;
            let report = json!({ "set": to_json(&entity, &limits) });
            output.print(&report, |_| format!("Set {} for {entity}", pairs(&limits)))
        }
        Action::List(whom) => list(&target.admin().await?, &whom.filter(), output).await,
        Action::Remove { whom, keys, if_exists } => {
            let entity = whom.entity()?;
            let removed = remove(&target.admin().await?, &entity, &keys).await?;
            ensure!(
                if_exists || !removed.is_empty(),
                "{entity} has no such limit; check with `kasen quota list`"
            );
            output.print(&json!({ "removed": to_json(&entity, &removed) }), |_| match removed.is_empty() {
                true => format!("There is no such limit for {entity}"),
                false => format!("Removed {} for {entity}", pairs(&removed)),
            })
        }
    }
}

async fn list(admin: &Admin, filter: &QuotaEntity, output: Output) -> Result<()> {
    let quotas = admin.describe_quotas(filter).await?;
    output.print(&Vec::from_iter(quotas.iter().map(|quota| to_json(&quota.entity, &quota.limits))), |_| {
        let rows = quotas.iter().flat_map(|quota| {
            let QuotaEntity { user, client_id, ip, .. } = &quota.entity;
            quota.limits.iter().map(move |(key, value)| {
                [
                    or_dash(user.as_ref()),
                    or_dash(client_id.as_ref()),
                    or_dash(ip.as_ref()),
                    key.clone(),
                    value.to_string(),
                ]
            })
        });
        table(["USER", "CLIENT-ID", "IP", "KEY", "LIMIT"], rows)
    })
}

/// Returns what the entity had of `keys`, or of all if there are none.
async fn remove(admin: &Admin, entity: &QuotaEntity, keys: &[String]) -> Result<Limits> {
    let own = admin.describe_quotas(entity).await?.into_iter().find(|quota| quota.entity == *entity);
    let mut limits = own.map(|quota| quota.limits).unwrap_or_default();
    limits.retain(|key, _| keys.is_empty() || keys.contains(key));
    if !limits.is_empty() {
        admin.alter_quota(entity, &Vec::from_iter(limits.keys().map(QuotaChange::remove))).await?;
    }
    Ok(limits)
}

fn pairs(limits: &Limits) -> String {
    Vec::from_iter(limits.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
}

/// As in Kafka's protocol, a default is null.
fn to_json(entity: &QuotaEntity, limits: &Limits) -> Value {
    let parts = [("user", &entity.user), ("client_id", &entity.client_id), ("ip", &entity.ip)];
    let parts = parts.into_iter().filter_map(|(kind, name)| {
        Some((
            kind,
            Some(name.as_ref()?).filter(|name| **name != QuotaName::Default).map(QuotaName::to_string),
        ))
    });
    json!({ "entity": BTreeMap::from_iter(parts), "limits": limits })
}
