//! An OAuth provider on loopback: a token endpoint for the client credentials grant, and its JWKS.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::interop::expect::{PATIENCE, now_ms};

pub const ISSUER: &str = "https://issuer.test";
pub const AUDIENCE: &str = "kafka";
pub const SUBJECT: &str = "token-user";

/// What is wrong with a token. A client asks for one by giving its name as the client id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    Audience,
    Issuer,
    Expired,
    Signer,
}

impl Flaw {
    pub fn client_id(self) -> String {
        format!("{self:?}")
    }
}

pub struct Issuer {
    address: SocketAddr,
    trusted: KeyPair,
    untrusted: KeyPair,
}

impl Issuer {
    /// Serves until xtask ends.
    pub fn start() -> Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let key = || KeyPair::generate(KeySize::Rsa2048);
        let issuer = Arc::new(Self { address: listener.local_addr()?, trusted: key()?, untrusted: key()? });
        let server = issuer.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if let Err(error) = server.answer(&stream) {
                    eprintln!("the token issuer dropped a request: {error:#}");
                }
            }
        });
        Ok(issuer)
    }

    pub fn token_url(&self) -> String {
        format!("http://{}/token", self.address)
    }

    pub fn jwks_url(&self) -> String {
        format!("http://{}/jwks", self.address)
    }

    pub fn token(&self, flaw: Flaw) -> Result<String> {
        let issued = now_ms()? / 1000 - if flaw == Flaw::Expired { 7200 } else { 0 };
        let claims = json!({
            "sub": SUBJECT,
            "iss": if flaw == Flaw::Issuer { "https://elsewhere.test" } else { ISSUER },
            "aud": if flaw == Flaw::Audience { "billing" } else { AUDIENCE },
            "iat": issued,
            "exp": issued + 3600,
        });
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": "only"});
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let key = if flaw == Flaw::Signer { &self.untrusted } else { &self.trusted };
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }

    fn jwks(&self) -> Value {
        let key = self.trusted.public_key();
        let [n, e] = [
            key.modulus().big_endian_without_leading_zero(),
            key.exponent().big_endian_without_leading_zero(),
        ]
        .map(|number| URL_SAFE_NO_PAD.encode(number));
        json!({"keys": [{"kty": "RSA", "use": "sig", "alg": "RS256", "kid": "only", "n": n, "e": e}]})
    }

    fn grant(&self, authorization: &str) -> Result<Value> {
        let basic = String::from_utf8(STANDARD.decode(authorization.trim_start_matches("Basic "))?)?;
        let flaws = [Flaw::None, Flaw::Audience, Flaw::Issuer, Flaw::Expired, Flaw::Signer];
        let flaw =
            flaws.into_iter().find(|flaw| basic.starts_with(&flaw.client_id())).context("unknown client")?;
        Ok(json!({"access_token": self.token(flaw)?, "token_type": "Bearer", "expires_in": 3600}))
    }

    fn answer(&self, mut stream: &TcpStream) -> Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        let mut reader = BufReader::new(stream);
        let head: Vec<_> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| {
            let mut headers = head.iter().filter_map(|line| line.split_once(": "));
            headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        // Closing with unread bytes would reset the connection.
        reader.read_exact(&mut vec![0; header("content-length").unwrap_or("0").parse()?])?;
        let body = match head.first().context("no request came")?.starts_with("GET /jwks ") {
            true => self.jwks(),
            false => self.grant(header("authorization").context("the client did not name itself")?)?,
        };
        let (body, headers) = (body.to_string(), "Content-Type: application/json\r\nConnection: close");
        let response =
            format!("HTTP/1.1 200 OK\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        Ok(stream.write_all(response.as_bytes())?)
    }
}
