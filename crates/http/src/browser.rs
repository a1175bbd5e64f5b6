//! Keeps other sites' pages from acting through a user's browser.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Request, Uri};

/// The names under which this node is known, in lower case.
pub(crate) struct Names {
    /// Those of its listeners and its machine.
    pub own: Vec<String>,
    /// `http.allowed.hosts`: also those of proxies in front of it.
    pub allowed: Vec<String>,
}

impl Names {
    /// A page on another origin can send requests here, and the browser adds a login that it remembers.
    pub fn is_from_elsewhere<B>(&self, request: &Request<B>) -> bool {
        let Some(origin) = request.headers().get(ORIGIN) else {
            let site = request.headers().get("sec-fetch-site");
            return !request.method().is_safe()
                && site.is_some_and(|site| site != "same-origin" && site != "none");
        };
        let Some(origin) = Uri::try_from(origin.as_bytes()).ok().and_then(|uri| uri.into_parts().authority)
        else {
            return true;
        };
        let is_same = request.headers().get(HOST).and_then(authority).is_some_and(|host| host == origin);
        !is_same && !self.allowed.contains(&origin.as_str().to_ascii_lowercase())
    }

    /// A site that points its own name at this address shares an origin with it, and shows only in `Host`.
    pub fn is_for_unknown_host<B>(&self, request: &Request<B>) -> bool {
        // Browsers always name one.
        let Some(host) = request.headers().get(HOST) else { return false };
        let Some(host) = authority(host) else { return true };
        let name = host.host().to_ascii_lowercase();
        let is_allowed = |allowed: &String| *allowed == name || allowed.eq_ignore_ascii_case(host.as_str());
        let is_known = name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.own.contains(&name)
            || self.allowed.iter().any(is_allowed);
        !is_known
    }
}

fn authority(value: &HeaderValue) -> Option<Authority> {
    Authority::try_from(value.as_bytes()).ok()
}
