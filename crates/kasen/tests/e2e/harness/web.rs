//! One HTTP request to a node.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Node, Stream, Tls};

#[derive(Clone, Default)]
pub struct Call<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub headers: Vec<(&'a str, String)>,
    pub body: String,
    pub tls: Option<Tls>,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

pub fn get(path: &str) -> Call<'_> {
    Call { method: "GET", path, ..Call::default() }
}

pub fn post(path: &str, body: Value) -> Call<'_> {
    Call { method: "POST", body: body.to_string(), ..get(path) }.with("content-type", "application/json")
}

pub fn put(path: &str, body: Value) -> Call<'_> {
    Call { method: "PUT", ..post(path, body) }
}

pub fn delete(path: &str) -> Call<'_> {
    Call { method: "DELETE", ..get(path) }
}

impl<'a> Call<'a> {
    pub fn with(mut self, name: &'a str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn password(self, user: &str, password: &str) -> Self {
        self.with("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    }

    pub fn by(self, user: &str) -> Self {
        self.password(user, &format!("{user}-secret"))
    }

    pub fn over(self, tls: Tls) -> Self {
        Call { tls: Some(tls), ..self }
    }

    pub fn try_on(&self, node: &Node) -> Option<Answer> {
        self.try_at(node.http_url().unwrap())
    }

    pub fn try_at(&self, url: &str) -> Option<Answer> {
        let address = format!("127.0.0.1:{}", url.rsplit(':').next().unwrap());
        let mut text =
            format!("{} {} HTTP/1.0\r\ncontent-length: {}\r\n", self.method, self.path, self.body.len());
        let host = self.headers.iter().all(|(name, _)| *name != "host").then(|| ("host", address.clone()));
        for (name, value) in self.headers.iter().chain(&host) {
            text += &format!("{name}: {value}\r\n");
        }
        let mut stream = Stream::open(&address, self.tls.as_ref()).ok()?;
        stream.write_all(format!("{text}\r\n{}", self.body).as_bytes()).ok()?;
        let mut response = String::new();
        stream.read_to_string(&mut response).ok()?;
        let (head, body) = response.split_once("\r\n\r\n")?;
        Some(Answer { status: head.split(' ').nth(1)?.parse().ok()?, head: head.into(), body: body.into() })
    }

    #[track_caller]
    pub fn on(&self, node: &Node) -> Answer {
        self.try_on(node).expect("the node answers")
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }
}
