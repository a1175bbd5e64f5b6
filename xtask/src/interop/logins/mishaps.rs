//! What Kasen does when Kerberos goes wrong.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, ensure};
use kasen_wire::ErrorCode;
use kasen_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::BROKER_PRINCIPAL;
use super::cases::{Client, Origin, Proof, bad, good};
use super::node::{Listener, Node, borrowed, client_file, join_realm, keytab_line, owned};
use super::own::{self, Cli};
use crate::ask::Conversation;
use crate::broker::Broker;
use crate::host::Host;
use crate::interop::expect::{PATIENCE, eventually, same};
use crate::process::{Process, Run, wait_for};

type Check = fn(&Path, &Node) -> Result<()>;

pub const CHECKS: [(&str, Check); 7] = [
    ("a node without its Kerberos key does not start", missing_key),
    ("kasen says that its keytab is missing", missing_keytab),
    ("malformed Kerberos tokens are refused", malformed_tokens),
    ("the audit log says why a ticket was refused", reasons),
    ("a Kerberos login cannot be played again", replay),
    ("kasen takes a KDC that is down for an outage, not a refusal", outage),
    ("a new service key needs no restart", rotation),
];

fn missing_key(binary: &Path, node: &Node) -> Result<()> {
    let kdc = &node.authorities.kdc;
    let sound = keytab_line(kdc, BROKER_PRINCIPAL);
    for (line, words) in [
        (sound.replace("principal=\"kafka/", "principal=\"absent/"), "no key for \"absent/127.0.0.1@"),
        (sound.replace(".keytab", ".absent"), ".absent"),
        (sound.replace("kafka_127.0.0.1.keytab", "krb5.conf"), "krb5.conf"),
    ] {
        let settings = owned(&[
            ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT"),
            ("listener.name.plaintext.gssapi.sasl.jaas.config", &line),
            ("sasl.kerberos.service.name", "kafka"),
        ]);
        let mut broker = Broker::kasen(binary, &borrowed(&settings))?;
        join_realm(&mut broker, kdc);
        broker.spawn()?;
        let has_failed = !broker.process()?.wait(PATIENCE)?.success();
        let log = broker.log();
        ensure!(has_failed && log.contains(words) && log.contains("klist -k"), "the node said: {log}");
    }
    Ok(())
}

fn missing_keytab(binary: &Path, node: &Node) -> Result<()> {
    let case = good(Listener::Sasl, Proof::Keytab);
    let mut settings = case.for_java(node)?;
    settings.iter_mut().for_each(|(_, value)| *value = value.replace(".keytab", ".absent"));
    let cli = Cli { binary, file: &client_file(&node.broker, &settings)?, kdc: case.kdc(node) };
    let error = cli.command("topic list").run(PATIENCE).err().context("it logged in")?.to_string();
    ensure!(error.contains(".absent' not found"), error);
    Ok(())
}

fn malformed_tokens(_: &Path, node: &Node) -> Result<()> {
    let spnego = b"\x60\x08\x06\x06\x2b\x06\x01\x05\x05\x02";
    let kerberos = |rest: &[u8]| [b"\x60\x0f\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02", rest].concat();
    let tokens: [&[u8]; 7] = [
        b"",
        b"\x60",
        b"\x60\x84\xff\xff\xff\xff",
        spnego,
        &kerberos(b"\x01\x00\x6e\x00"),
        &kerberos(b"\x09\x09\x00\x00"),
        &[0xa5; 100_000],
    ];
    tokens.into_iter().try_for_each(|token| {
        let mut conversation = Conversation::open(node.address(Listener::Brief).parse()?)?;
        conversation.ask(&SaslHandshakeRequest { mechanism: "GSSAPI".into() })?;
        let answer = conversation.ask(&SaslAuthenticateRequest { auth_bytes: token.to_vec().into() })?;
        same(answer.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED)
    })
}

fn reasons(binary: &Path, node: &Node) -> Result<()> {
    for (origin, words) in [
        (Origin::OtherService, "Cannot decrypt ticket for other/"),
        (Origin::Impostor, "Cannot decrypt ticket for kafka/"),
        (Origin::Expired, "Ticket expired"),
    ] {
        let case = bad(Listener::Sasl, Proof::Tickets(origin), words);
        audits(node, words, || case.judge(Client::Kasen, own::attempt(binary, node, &case)?))?;
    }
    Ok(())
}

/// Checks that an act adds a failed login with these words to the node's log.
fn audits(node: &Node, words: &str, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let earlier = node.broker.log().lines().count();
    act()?;
    eventually(|| {
        let log = node.broker.log();
        let failures = Vec::from_iter(log.lines().skip(earlier).filter(|line| line.contains("login_failed")));
        ensure!(failures.iter().any(|line| line.contains(words)), "{words:?} is not in {failures:#?}");
        Ok(())
    })
}

fn replay(binary: &Path, node: &Node) -> Result<()> {
    let (case, relay) = (good(Listener::Brief, Proof::Keytab), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    let address: SocketAddr = node.address(case.listener).parse()?;
    let cli = Cli { binary, file: &client_file(&node.broker, &case.for_java(node)?)?, kdc: case.kdc(node) };
    let mut listing = cli.command(&format!("topic list --bootstrap-server {}", relay.local_addr()?));
    let mut listing = Process::spawn(&mut listing, b"")?;

    let (mut client, mut server) = (first_caller(&relay)?, TcpStream::connect(address)?);
    let (mut answers, mut caller) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut answers, &mut caller));
    let (mut recorded, mut buffer) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = client.read(&mut buffer) {
        server.write_all(&buffer[..count])?;
        recorded.extend_from_slice(&buffer[..count]);
    }
    ensure!(listing.finish(PATIENCE)?.contains(case.user()), "the first login did not list its topic");

    let mut again = TcpStream::connect(address)?;
    audits(node, "replay", || Ok(again.write_all(&recorded)?))
}

fn outage(binary: &Path, node: &Node) -> Result<()> {
    let (case, unused) = (good(Listener::Sasl, Proof::Keytab), Host::on_loopback()?);
    let (kdc, config) = (case.kdc(node), node.broker.folder().join("krb5.conf"));
    let sound = fs::read_to_string(kdc.config())?;
    fs::write(&config, sound.replace(&kdc.address().to_string(), &unused.clients.to_string()))?;
    let cli = Cli { binary, file: &client_file(&node.broker, &case.for_java(node)?)?, kdc };
    let listing = cli.command("topic list").env("KRB5_CONFIG", &config).run(PATIENCE);
    let error = listing.err().context("the login succeeded without a KDC")?.to_string();
    ensure!(error.contains("cannot talk to the broker") && error.contains("Cannot contact any KDC"), error);
    Ok(())
}

fn first_caller(listener: &TcpListener) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    let (stream, _) = wait_for("a connection", PATIENCE, || Ok(listener.accept().ok()))?;
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

fn rotation(binary: &Path, node: &Node) -> Result<()> {
    node.authorities.kdc.add_key(BROKER_PRINCIPAL).context("cannot change the key")?;
    let case = good(Listener::Sasl, Proof::Keytab);
    case.judge(Client::Kasen, own::attempt(binary, node, &case)?)
}
