//! An identity provider for tests: it signs tokens, and publishes its keys in a file and on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::DEADLINE;

pub const ISSUER: &str = "https://issuer.example";
pub const AUDIENCE: &str = "kasen";
pub const MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now_seconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Those of a good token. A lifetime below zero makes an expired one.
pub fn claims(user: &str, lifetime_seconds: f64) -> Value {
    let now = now_seconds();
    json!({ "iss": ISSUER, "aud": AUDIENCE, "sub": user, "iat": now, "exp": now + lifetime_seconds })
}

#[derive(Clone)]
pub struct Key {
    pub id: String,
    pair: Arc<EcdsaKeyPair>,
}

impl Key {
    pub fn new(id: &str) -> Key {
        Key {
            id: id.into(),
            pair: Arc::new(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()),
        }
    }

    pub fn public_bytes(&self) -> &[u8] {
        self.pair.public_key().as_ref()
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({ "alg": "ES256", "kid": self.id }), claims)
    }

    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signature = self.pair.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", encode(signature))
    }

    pub fn jwk(&self) -> Value {
        let (x, y) = self.public_bytes()[1..].split_at(32);
        json!({ "kty": "EC", "crv": "P-256", "use": "sig", "kid": self.id, "x": encode(x), "y": encode(y) })
    }
}

/// What the issuer does, which a test may change while it runs.
pub struct State {
    /// Signs the tokens.
    pub key: Key,
    pub published: Vec<Value>,
    /// Of the tokens from the token endpoint.
    pub lifetime_seconds: f64,
    /// A status and a body to answer every request with.
    pub fault: Option<(u16, String)>,
    /// The body of each request to the token endpoint.
    pub token_requests: Vec<String>,
}

/// Its token endpoint knows every client whose secret is its id and `-secret`.
pub struct Issuer {
    shared: Arc<Shared>,
    url: String,
    keys_file: NamedTempFile,
}

struct Shared {
    state: Mutex<State>,
    key_requests: AtomicUsize,
    is_stopped: AtomicBool,
}

impl Issuer {
    pub fn start() -> Issuer {
        Issuer::serve(None)
    }

    pub fn serve(tls: Option<Arc<rustls::ServerConfig>>) -> Issuer {
        let key = Key::new("first");
        let published = vec![key.jwk()];
        let keys_file = NamedTempFile::new().unwrap();
        std::fs::write(&keys_file, json!({ "keys": published }).to_string()).unwrap();
        let state =
            State { key, published, lifetime_seconds: 3600.0, fault: None, token_requests: Vec::new() };
        let shared =
            Arc::new(Shared { state: state.into(), key_requests: 0.into(), is_stopped: false.into() });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let served = shared.clone();
        std::thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !served.is_stopped.load(Ordering::SeqCst))
            {
                stream.set_read_timeout(Some(DEADLINE)).unwrap();
                // A caller may hang up at any point.
                let _ = match tls.clone().map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                    Some(tls) => served.answer(rustls::StreamOwned::new(tls, stream)),
                    None => served.answer(stream),
                };
            }
        });
        Issuer { shared, url, keys_file }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }

    pub fn token(&self, user: &str, lifetime_seconds: f64) -> String {
        self.sign(&claims(user, lifetime_seconds))
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.state().key.sign(claims)
    }

    pub fn keys_url(&self) -> String {
        format!("{}/keys", self.url)
    }

    /// Holds the first key.
    pub fn keys_file_url(&self) -> String {
        format!("file:{}", self.keys_file.path().display())
    }

    pub fn token_url(&self) -> String {
        format!("{}/token", self.url)
    }

    pub fn key_requests(&self) -> usize {
        self.shared.key_requests.load(Ordering::SeqCst)
    }

    /// With which a node trusts this issuer, without clock skew. Enabling OAUTHBEARER is left to the caller.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("sasl.oauthbearer.jwks.endpoint.url", self.keys_url()),
            ("sasl.oauthbearer.expected.issuer", ISSUER.into()),
            ("sasl.oauthbearer.expected.audience", AUDIENCE.into()),
            ("sasl.oauthbearer.clock.skew.seconds", "0".into()),
        ]
    }

    /// With which a client, or a node, gets the tokens of `user`.
    pub fn client_settings(&self, user: &str) -> Vec<(&'static str, String)> {
        vec![
            ("sasl.oauthbearer.token.endpoint.url", self.token_url()),
            ("sasl.oauthbearer.client.credentials.client.id", user.into()),
            ("sasl.oauthbearer.client.credentials.client.secret", format!("{user}-secret")),
        ]
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::SeqCst);
        // Wakes the thread, which then ends.
        let _ = TcpStream::connect(self.url.rsplit('/').next().unwrap());
    }
}

impl Shared {
    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while stream.read_line(&mut head)? > "\r\n".len() {}
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;

        let mut state = self.state.lock().unwrap();
        let answer = if head.starts_with("GET /keys") {
            self.key_requests.fetch_add(1, Ordering::SeqCst);
            (200, json!({ "keys": state.published }).to_string())
        } else if head.starts_with("POST /token") {
            state.token_requests.push(String::from_utf8(body).unwrap());
            let client = BASE64_STANDARD.decode(header("authorization: Basic ").unwrap_or_default()).unwrap();
            state.grant(&String::from_utf8(client).unwrap())
        } else {
            (404, String::new())
        };
        let (status, body) = state.fault.clone().unwrap_or(answer);
        drop(state);
        let length = body.len();
        write!(
            stream.get_mut(),
            "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}"
        )?;
        stream.get_mut().flush()
    }
}

impl State {
    fn grant(&self, client: &str) -> (u16, String) {
        match client.split_once(':') {
            Some((id, secret)) if secret == format!("{id}-secret") => (
                200,
                json!({ "access_token": self.key.sign(&claims(id, self.lifetime_seconds)) }).to_string(),
            ),
            // As some providers do, it quotes what it was sent.
            _ => (401, json!({ "error": "invalid_client", "error_description": client }).to_string()),
        }
    }
}
