//! `kasen acl`.

mod selection;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kasen_client::{Acl, AclFilter, Admin};
use selection::Selection;
use serde::Serialize;
use serde_json::json;

use crate::Family;
use crate::output::{Output, count, table};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Allow or deny operations on resources
    Add(Selection),
    /// List ACLs: all, or those of some users, or those that apply to some resources
    List(Selection),
    /// Remove the ACLs of some users, or on some resources. Denials go only with --deny.
    Remove {
        #[command(flatten)]
        selection: Selection,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
        /// Succeed if there is no such ACL
        #[arg(long)]
        if_exists: bool,
    },
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    match action {
        Action::Add(selection) => {
            let acls = selection.to_add()?;
            target.admin().await?.create_acls(&acls).await?;
            report("added", "Added", &acls, output)
        }
        Action::List(selection) => {
            let filters = selection.to_list()?;
            output.print(&rows(&find(&target.admin().await?, &filters).await?), |rows| render(rows))
        }
        Action::Remove { selection, dry_run, if_exists } => {
            let (filters, admin) = (selection.to_remove()?, target.admin().await?);
            let acls =
                if dry_run { find(&admin, &filters).await? } else { admin.delete_acls(&filters).await? };
            ensure!(
                if_exists || !acls.is_empty(),
                "there is no such ACL; check with `kasen acl list`, and give --prefix or --deny if it has them"
            );
            let (key, verb) = if dry_run { ("would_remove", "Would remove") } else { ("removed", "Removed") };
            report(key, verb, &acls, output)
        }
    }
}

async fn find(admin: &Admin, filters: &[AclFilter]) -> Result<Vec<Acl>> {
    let mut acls = BTreeSet::new();
    for filter in filters {
        acls.extend(admin.describe_acls(filter).await?);
    }
    Ok(Vec::from_iter(acls))
}

fn report(key: &str, verb: &str, acls: &[Acl], output: Output) -> Result<()> {
    let (rows, summary) = (rows(acls), format!("{verb} {}", count(acls.len(), "ACL")));
    output.print(&json!({ key: rows }), |_| {
        if rows.is_empty() { summary } else { format!("{summary}\n\n{}", render(&rows)) }
    })
}

#[derive(Serialize)]
struct Row<'a> {
    principal: &'a str,
    host: &'a str,
    permission: String,
    operation: String,
    resource_type: String,
    resource_name: &'a str,
    pattern_type: String,
}

fn rows(acls: &[Acl]) -> Vec<Row<'_>> {
    let rows = acls.iter().map(|acl| Row {
        principal: &acl.principal,
        host: &acl.host,
        permission: acl.permission.to_string(),
        operation: acl.operation.to_string(),
        resource_type: acl.resource_type.to_string(),
        resource_name: &acl.resource_name,
        pattern_type: acl.pattern_type.to_string(),
    });
    rows.collect()
}

fn render(rows: &[Row]) -> String {
    let cells = |it: &Row| {
        [
            it.principal,
            it.host,
            &it.permission,
            &it.operation,
            &it.resource_type,
            it.resource_name,
            &it.pattern_type,
        ]
        .map(str::to_owned)
    };
    table(
        ["PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN"],
        rows.iter().map(cells),
    )
}
