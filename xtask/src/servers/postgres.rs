//! PostgreSQL from Debian.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{CERTIFIED_USER, Database, PASSWORD, Server, USER, shown};
use crate::broker::TIMEOUT;
use crate::process::Run;
use crate::toolchains;

pub struct Postgres {
    server: Server,
    programs: PathBuf,
}

impl Postgres {
    pub fn start() -> Result<Postgres> {
        toolchains::debian_packages(&["postgresql"])?;
        let versions = fs::read_dir("/usr/lib/postgresql")?.flatten().map(|it| it.path().join("bin"));
        let programs =
            versions.filter(|it| it.join("postgres").exists()).max().context("found no PostgreSQL")?;
        let mut own = Postgres { server: Server::prepare()?, programs };
        let (home, password) = (own.server.path("home"), own.server.path("password"));
        let (data, identity) = (home.join("data"), home.join("server.pem"));
        fs::create_dir(&home)?;
        fs::write(&password, PASSWORD)?;
        fs::copy(&own.server.identity, &identity)?;
        Command::new("chmod").arg("600").arg(&identity).run(TIMEOUT)?;
        if rustix::process::geteuid().is_root() {
            Command::new("chown").args(["--recursive", "postgres"]).arg(&home).run(TIMEOUT)?;
        }
        let mut initdb = own.program("initdb");
        initdb.args([
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
            "--auth=scram-sha-256",
            "--username",
            USER,
        ]);
        initdb.arg("--pwfile").arg(password).arg(&data).run(TIMEOUT)?;
        // The first rule that fits decides, so this user has no other way in.
        let (rules, user) = (data.join("pg_hba.conf"), format!("all {CERTIFIED_USER} 127.0.0.1/32"));
        fs::write(
            &rules,
            format!("hostssl {user} cert\nhost {user} reject\n{}", fs::read_to_string(&rules)?),
        )?;
        let mut command = own.program("postgres");
        command.arg("-D").arg(data).args(["-h", "127.0.0.1", "-k", "", "-p", &own.server.port().to_string()]);
        // Its own ways of spelling values are not those that a connector needs.
        let settings = [
            "wal_level=logical",
            "max_replication_slots=40",
            "max_wal_senders=40",
            "ssl=on",
            "timezone=Asia/Tokyo",
            "datestyle=SQL,DMY",
        ];
        let files = ["ssl_cert_file", "ssl_key_file"].map(|key| format!("{key}={}", shown(&identity)));
        command.args(settings.map(str::to_owned).into_iter().chain(files).map(|it| format!("--{it}")));
        command.arg(format!("--ssl_ca_file={}", shown(&own.server.authority)));
        own.server.command = command;
        own.launch()?;
        own.sql(&format!("CREATE USER {CERTIFIED_USER} SUPERUSER")).map(|_| own)
    }

    /// It refuses to run as root.
    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        if rustix::process::geteuid().is_root() {
            command = Command::new("setpriv");
            command
                .args(["--reuid", "postgres", "--regid", "postgres", "--init-groups"])
                .arg(self.programs.join(name));
        }
        command.current_dir("/");
        command
    }

    fn launch(&mut self) -> Result<()> {
        let mut client = self.client();
        self.server.launch(|| client.run_with_input(b"SELECT 1", TIMEOUT).ok())
    }

    /// Unlike SIGKILL, it ends the server's children too. They recover as after a crash.
    fn quit(&mut self) -> Result<()> {
        let Some(mut process) = self.server.process.take() else { return Ok(()) };
        process.signal(Signal::QUIT)?;
        process.wait(TIMEOUT).map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.quit();
    }
}

impl Database for Postgres {
    fn server(&self) -> &Server {
        &self.server
    }

    fn client(&self) -> Command {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.envs([
            ("PGPASSWORD", PASSWORD),
            ("PGTZ", "UTC"),
            ("PGDATESTYLE", "ISO"),
            ("PGSSLMODE", "disable"),
            ("PGCLIENTENCODING", "UTF8"),
        ]);
        psql.args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--field-separator=\t",
            "--pset=null=NULL",
            "--set=ON_ERROR_STOP=1",
        ]);
        psql.args([
            "--host=127.0.0.1",
            "--dbname=postgres",
            "--username",
            USER,
            "--port",
            &self.server.port().to_string(),
        ]);
        psql
    }

    fn restart(&mut self) -> Result<()> {
        self.quit().and_then(|()| self.launch())
    }

    fn jdbc_url(&self) -> String {
        format!("jdbc:postgresql://127.0.0.1:{}/postgres", self.server.port())
    }

    fn capture(&self) -> Value {
        json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.server.port().to_string(),
            "database.user": USER,
            "database.password": PASSWORD,
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
        })
    }
}
