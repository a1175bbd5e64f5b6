//! `kasen user`.

mod password;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use kasen_client::{Admin, NewPassword, ScramCredential, ScramMechanism};
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, commas, table};
use crate::{Family, user_name};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Create a user who logs in by SCRAM
    Create {
        #[command(flatten)]
        login: Login,
        /// Succeed, changing nothing, if the user exists
        #[arg(long)]
        if_not_exists: bool,
    },
    /// List users and their mechanisms
    List,
    /// Replace a user's password
    Password(Login),
    /// Delete a user. Its ACLs and quotas stay.
    Delete {
        user: String,
        /// Succeed if there is no such user
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(clap::Args)]
pub struct Login {
    #[arg(value_parser = user_name)]
    user: String,
    /// A file with the password on one line [default: standard input, or a prompt]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 (repeatable) [default: those that the user has, or both]
    #[arg(short, long = "mechanism", value_name = "NAME", value_delimiter = ',', value_parser = mechanism)]
    mechanisms: Vec<ScramMechanism>,
    /// How often the password is hashed [default: as before, or 4096]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(4096..=16384))]
    iterations: Option<u32>,
}

fn mechanism(name: &str) -> Result<ScramMechanism, &'static str> {
    ScramMechanism::from_name(&name.to_ascii_uppercase()).ok_or("choose SCRAM-SHA-256 or SCRAM-SHA-512")
}

pub async fn run(Family { action, target, output }: Family<Action>) -> Result<()> {
    let admin = target.admin().await?;
    let all = admin.list_scram_credentials().await?;
    let of = |user: &str| Vec::from_iter(all.iter().filter(|credential| credential.user == user));
    match action {
        Action::Create { login, if_not_exists } => {
            let (user, is_new) = (&login.user, of(&login.user).is_empty());
            ensure!(
                is_new || if_not_exists,
                "user {user} exists already; `kasen user password` changes its password"
            );
            if is_new {
                set_password(&admin, &login, &[]).await?;
            }
            output.print(&json!({ "user": user, "created": is_new }), |_| {
                if is_new { format!("Created user {user}") } else { format!("User {user} exists already") }
            })
        }
        Action::List => list(&all, output),
        Action::Password(login) => {
            let (user, old) = (&login.user, of(&login.user));
            ensure!(!old.is_empty(), "there is no user {user}; check the name, or use `kasen user create`");
            set_password(&admin, &login, &old).await?;
            output.print(&json!({ "user": user, "changed": true }), |_| {
                format!("Changed the password of {user}")
            })
        }
        Action::Delete { user, if_exists } => delete(&admin, &user, &of(&user), if_exists, output).await,
    }
}

/// Afterwards no `old` credential is left, so that the old password works by no mechanism.
async fn set_password(admin: &Admin, login: &Login, old: &[&ScramCredential]) -> Result<()> {
    let user = &login.user;
    let password = password::read(user, login.password_file.as_deref())?;
    let mechanisms = match (&*login.mechanisms, old) {
        ([], []) => ScramMechanism::ALL.to_vec(),
        ([], old) => old.iter().map(|credential| credential.mechanism).collect(),
        (given, _) => given.to_vec(),
    };
    // Kafka takes only one change for a user in a request.
    let unfinished = || format!("user {user} is only partly changed; run `kasen user password`");
    for (index, &mechanism) in mechanisms.iter().enumerate() {
        let before = old.iter().find(|old| old.mechanism == mechanism).map(|old| old.iterations);
        let new = NewPassword::new(mechanism, &password);
        let new = login.iterations.or(before).into_iter().fold(new, NewPassword::iterations);
        match admin.set_scram_password(user, &new).await {
            Err(error) if index == 0 => bail!(error),
            outcome => outcome.with_context(unfinished)?,
        }
    }
    for stale in old.iter().filter(|old| !mechanisms.contains(&old.mechanism)) {
        admin.delete_scram_credential(user, stale.mechanism).await.with_context(unfinished)?;
    }
    Ok(())
}

async fn delete(
    admin: &Admin,
    user: &str,
    old: &[&ScramCredential],
    if_exists: bool,
    output: Output,
) -> Result<()> {
    let exists = !old.is_empty();
    ensure!(exists || if_exists, "there is no user {user}; check the name with `kasen user list`");
    for credential in old {
        admin.delete_scram_credential(user, credential.mechanism).await?;
    }
    output.print(&json!({ "user": user, "deleted": exists }), |_| {
        if exists { format!("Deleted user {user}") } else { format!("There is no user {user}") }
    })
}

#[derive(Serialize)]
struct Listed<'a> {
    user: &'a str,
    credentials: Vec<Credential>,
}

#[derive(Serialize)]
struct Credential {
    mechanism: &'static str,
    iterations: u32,
}

fn list(all: &[ScramCredential], output: Output) -> Result<()> {
    let credential =
        |it: &ScramCredential| Credential { mechanism: it.mechanism.name(), iterations: it.iterations };
    let users = all.chunk_by(|a, b| a.user == b.user);
    let users =
        users.map(|own| Listed { user: &own[0].user, credentials: own.iter().map(credential).collect() });
    output.print(&Vec::from_iter(users), |users| {
        let row = |it: &Listed| {
            let (mechanisms, iterations): (Vec<_>, Vec<_>) =
                it.credentials.iter().map(|it| (it.mechanism, it.iterations)).unzip();
            [it.user.to_owned(), commas(&mechanisms), commas(&iterations)]
        };
        table(["USER", "MECHANISMS", "ITERATIONS"], users.iter().map(row))
    })
}
