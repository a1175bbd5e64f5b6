//! MariaDB from Debian, and MySQL from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{CERTIFIED_USER, Database, PASSWORD, Server, USER, shown};
use crate::broker::TIMEOUT;
use crate::process::Run;
use crate::toolchains;

pub struct Mysql {
    server: Server,
    client: PathBuf,
    pub is_mariadb: bool,
}

impl Mysql {
    pub fn mariadb() -> Result<Mysql> {
        toolchains::debian_packages(&["mariadb-server"])?;
        let own = Mysql { server: Server::prepare()?, client: "mariadb".into(), is_mariadb: true };
        own.program("mariadb-install-db")
            .args(["--auth-root-authentication-method=normal", "--skip-test-db"])
            .run(TIMEOUT)?;
        own.start(
            "/usr/sbin/mariadbd".into(),
            &["--server-id=1", "--log-bin=bin", "--binlog-format=ROW", "--skip-name-resolve"],
        )
    }

    pub fn original() -> Result<Mysql> {
        let programs = toolchains::conda_programs("mysql", "interop/connectors/mysql.txt")?;
        let own = Mysql { server: Server::prepare()?, client: programs.join("mysql"), is_mariadb: false };
        own.program(programs.join("mysqld")).arg("--initialize-insecure").run(TIMEOUT)?;
        own.start(programs.join("mysqld"), &["--mysqlx=OFF", "--skip-name-resolve"])
    }

    fn program(&self, path: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(path.into());
        command.arg("--no-defaults").arg(format!("--datadir={}", shown(&self.server.path("data"))));
        command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
        command
    }

    fn start(mut self, program: PathBuf, flags: &[&str]) -> Result<Mysql> {
        let (mut command, identity) = (self.program(program), shown(&self.server.identity));
        command.args(flags).args([
            "--bind-address=127.0.0.1",
            "--binlog-row-metadata=FULL",
            "--sync-binlog=1",
            "--default-time-zone=+09:00",
        ]);
        command.args([
            format!("--port={}", self.server.port()),
            format!("--socket={}", shown(&self.server.path("socket"))),
        ]);
        command.args([format!("--ssl-cert={identity}"), format!("--ssl-key={identity}")]);
        command.arg(format!("--ssl-ca={}", shown(&self.server.authority)));
        self.server.command = command;
        self.launch()?;
        let grants = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, LOCK TABLES, REPLICATION SLAVE, \
                 REPLICATION CLIENT";
        let setup = format!(
            "CREATE DATABASE shop CHARACTER SET utf8mb4; CREATE USER {USER} IDENTIFIED BY \
                 '{PASSWORD}'; GRANT {grants} ON *.* TO {USER}; \
             CREATE USER {CERTIFIED_USER} IDENTIFIED BY '{PASSWORD}' REQUIRE SUBJECT '/CN={CERTIFIED_USER}'; \
             GRANT {grants} ON *.* TO {CERTIFIED_USER};"
        );
        self.root().run_with_input(setup.as_bytes(), TIMEOUT).map(|_| self)
    }

    fn root(&self) -> Command {
        let mut client = Command::new(&self.client);
        client.args([
            "--no-defaults",
            "--user=root",
            "--batch",
            "--raw",
            "--skip-column-names",
            "--default-character-set=utf8mb4",
        ]);
        client.args([
            "--init-command=SET time_zone = '+00:00'",
            &format!("--socket={}", shown(&self.server.path("socket"))),
        ]);
        client
    }

    fn launch(&mut self) -> Result<()> {
        let mut client = self.root();
        self.server.launch(|| client.run_with_input(b"SELECT 1", TIMEOUT).ok())
    }
}

impl Database for Mysql {
    fn server(&self) -> &Server {
        &self.server
    }

    fn client(&self) -> Command {
        let mut client = self.root();
        client.arg("shop");
        client
    }

    fn restart(&mut self) -> Result<()> {
        self.server.process = None;
        self.launch()
    }

    fn jdbc_url(&self) -> String {
        format!(
            "jdbc:{}://127.0.0.1:{}/shop",
            if self.is_mariadb { "mariadb" } else { "mysql" },
            self.server.port()
        )
    }

    fn capture(&self) -> Value {
        json!({
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self.server.port(),
            "database.user": USER,
            "database.password": PASSWORD,
            "database.server.id": rand::random_range(100..1_000_000_000),
        })
    }
}
