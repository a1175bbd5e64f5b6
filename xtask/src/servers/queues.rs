//! Mosquitto, RabbitMQ and ActiveMQ from Debian. Each has its plain listener on its host's first port, TLS on `spare`,
//! and TLS with clients' certificates on [`Server::mutual`].

use std::fs;
use std::process::Command;

use anyhow::Result;
use rustix::process::Signal;

use super::{PASSWORD, Server, Stomp, USER, shown};
use crate::broker::TIMEOUT;
use crate::host::Host;
use crate::jvm::{Jars, SHORT_LIVED};
use crate::process::{Process, Run};
use crate::toolchains;

pub struct Mosquitto(pub Server);

impl Mosquitto {
    pub fn start() -> Result<Mosquitto> {
        toolchains::debian_packages(&["mosquitto", "mosquitto-clients"])?;
        let mut server = Server::prepare()?;
        let (users, file, identity) =
            (server.path("users"), server.path("mosquitto.conf"), shown(&server.identity));
        Command::new("mosquitto_passwd").args(["-c", "-b", &shown(&users), USER, PASSWORD]).run(TIMEOUT)?;
        let (plain, secure, mutual) = (server.host.clients, server.host.spare, server.mutual());
        let tls = format!("certfile {identity}\nkeyfile {identity}");
        let listeners = format!(
            "listener {} 127.0.0.1\nlistener {} 127.0.0.1\n{tls}\n\
             listener {} 127.0.0.1\n{tls}\ncafile {}\nrequire_certificate true",
            plain.port(),
            secure.port(),
            mutual.port(),
            shown(&server.authority)
        );
        fs::write(&file, format!("password_file {}\nmax_queued_messages 0\n{listeners}\n", shown(&users)))?;
        server.command = Command::new("/usr/sbin/mosquitto");
        server.command.arg("-c").arg(file);
        server.launch_on(&[plain, secure, mutual]).map(|()| Mosquitto(server))
    }

    /// `mosquitto_pub` or `mosquitto_sub`.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args([
            "-h",
            "127.0.0.1",
            "-p",
            &self.0.port().to_string(),
            "-u",
            USER,
            "-P",
            PASSWORD,
            "-q",
            "1",
        ]);
        command
    }
}

pub struct RabbitMq {
    pub server: Server,
    _port_mapper: Process,
}

impl RabbitMq {
    pub fn start() -> Result<RabbitMq> {
        toolchains::debian_packages(&["rabbitmq-server"])?;
        let mut server = Server::prepare()?;
        let Host { clients, spare, http: stomp, controller: mapper, brokers: cluster, .. } = server.host;
        let mut port_mapper = Command::new("epmd");
        let port_mapper = Process::spawn(
            port_mapper.args(["-address", "127.0.0.1", "-port", &mapper.port().to_string()]),
            b"",
        )?;
        let (identity, listeners) = (
            shown(&server.identity),
            format!(
                "listeners.tcp.1 = {clients}\nlisteners.ssl.1 = {spare}\nstomp.listeners.tcp.1 = {stomp}"
            ),
        );
        let settings = format!(
            "{listeners}\nssl_options.certfile = {identity}\nssl_options.keyfile = \
                 {identity}\ndefault_user = {USER}\ndefault_pass = {PASSWORD}\n"
        );
        fs::write(server.path("rabbitmq.conf"), settings)?;
        // Its settings give all listeners the same TLS, so a script adds this one once it has booted.
        let (mutual, script) = (server.mutual(), shown(&server.path("mutual.erl")));
        let listener = format!(
            r#"rabbit_networking:start_ssl_listener({{"127.0.0.1", {}}}, [{{certfile, "{identity}"}}, {{keyfile, "{identity}"}},
                 {{cacertfile, "{}"}}, {{verify, verify_peer}}, {{fail_if_no_peer_cert, true}}], 1).
            "#,
            mutual.port(),
            shown(&server.authority)
        );
        fs::write(&script, listener)?;
        fs::write(server.path("plugins"), "[rabbitmq_stomp].\n")?;
        let mut command = Command::new("/usr/lib/rabbitmq/bin/rabbitmq-server");
        for (name, file) in [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
        ] {
            command.env(format!("RABBITMQ_{name}"), server.path(file));
        }
        command
            .env("HOME", server.path(""))
            .env("ERL_EPMD_PORT", mapper.port().to_string())
            .env("RABBITMQ_DIST_PORT", cluster.port().to_string());
        command.env("RABBITMQ_NODENAME", "kasen@localhost").current_dir(server.path(""));
        command.env(
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
            format!(r#"-start_epmd false -kernel inet_dist_use_interface {{127,0,0,1}} -eval {{ok,ok}}=file:script("{script}")"#),
        );
        server.command = command;
        let mut own = RabbitMq { server, _port_mapper: port_mapper };
        own.server.launch_on(&[clients, spare, stomp, mutual]).map(|()| own)
    }

    pub fn stomp(&self) -> Result<Stomp> {
        Stomp::connect(self.server.host.http)
    }
}

/// The process is a script, which passes on only a signal that it can catch.
impl Drop for RabbitMq {
    fn drop(&mut self) {
        if let Some(process) = &mut self.server.process {
            let _ = process.signal(Signal::TERM).and_then(|()| process.wait(TIMEOUT));
        }
    }
}

pub struct ActiveMq(pub Server);

impl ActiveMq {
    pub fn start() -> Result<ActiveMq> {
        toolchains::debian_packages(&["activemq"])?;
        let mut server = Server::prepare()?;
        let (Host { clients, spare, http: stomp, .. }, base, keys) =
            (&server.host, shown(&server.path("")), shown(&server.path("keys.p12")));
        let (mutual, trusted) = (server.mutual(), shown(&server.path("trusted.p12")));
        let addresses = [*clients, *spare, *stomp, mutual];
        Command::new("/usr/bin/keytool")
            .args(["-importcert", "-noprompt", "-storepass", "secret", "-keystore", &trusted, "-file"])
            .arg(&server.authority)
            .run(TIMEOUT)?;
        std::os::unix::fs::symlink(Jars::fetch("activemq-amqp-5.17")?.folder, server.path("lib"))?;
        Command::new("openssl")
            .args(["pkcs12", "-export", "-passout", "pass:secret", "-out", &keys, "-in"])
            .arg(&server.identity)
            .run(TIMEOUT)?;
        let settings = format!(
            r#"<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
                 xsi:schemaLocation="http://www.springframework.org/schema/beans
                                     http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
                                     http://activemq.apache.org/schema/core
                                     http://activemq.apache.org/schema/core/activemq-core.xsd">
               <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" dataDirectory="{base}data">
                 <plugins><simpleAuthenticationPlugin><users>
                   <authenticationUser username="{USER}" password="{PASSWORD}" groups="users"/>
                 </users></simpleAuthenticationPlugin></plugins>
                 <sslContext><sslContext keyStore="{keys}" keyStorePassword="secret" keyStoreType="PKCS12"
                   trustStore="{trusted}" trustStorePassword="secret" trustStoreType="PKCS12"/></sslContext>
                 <transportConnectors>
                   <transportConnector uri="amqp://{clients}"/>
                   <transportConnector uri="amqp+ssl://{spare}?transport.transformer=jms"/>
                   <transportConnector uri="amqp+ssl://{mutual}?transport.transformer=jms&amp;transport.needClientAuth=true"/>
                   <transportConnector uri="stomp://{stomp}"/>
                 </transportConnectors>
               </broker></beans>"#
        );
        fs::write(server.path("activemq.xml"), settings)?;
        // Debian's is made for Debian's Java.
        server.command = Command::new("/usr/bin/java");
        server
            .command
            .args(SHORT_LIVED)
            .args(["base", "conf", "data"].map(|it| format!("-Dactivemq.{it}={base}")))
            .arg("-Dactivemq.home=/usr/share/activemq");
        server
            .command
            .args([
                "-jar",
                "/usr/share/activemq/bin/activemq.jar",
                "start",
                &format!("xbean:file:{base}activemq.xml"),
            ])
            .current_dir(base);
        server.launch_on(&addresses).map(|()| ActiveMq(server))
    }

    pub fn stomp(&self) -> Result<Stomp> {
        Stomp::connect(self.0.host.http)
    }
}
