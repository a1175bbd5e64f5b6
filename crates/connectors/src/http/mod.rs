//! HTTP, in and out.

mod poll;
mod post;
mod webhook;

use std::time::Duration;

use kasen_connect::fail;
use kasen_connect::plugin::{Error, Explain, Result, Setting, Settings};
pub use poll::Poll;
pub use post::Post;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, Url, redirect};
pub use webhook::Webhook;

use crate::template::Template;
use crate::tls;

const MAX_ANSWER_BYTES: usize = 32 << 20;

const SETTINGS: &[Setting] = &[
    Setting::secret("headers", "More headers, each `Name: value`."),
    Setting::text("header.separator", "What stands between them.").default("|"),
    Setting::text("auth.type", "How to log in.").one_of(&["NONE", "BASIC", "BEARER"]),
    Setting::text("connection.user", "For `BASIC`."),
    Setting::secret("connection.password", "For `BASIC`."),
    Setting::secret("bearer.token", "For `BEARER`."),
    Setting::number("http.request.timeout.ms", 1..=45_000, "For one request, with its answer.")
        .default("30000"),
];

/// A server, and how to call it. A redirect is never followed, since it could lead the login elsewhere.
struct Endpoint {
    client: Client,
    url: Template,
    settings: Settings,
    headers: HeaderMap,
}

impl Endpoint {
    fn new(settings: &Settings, key: &str, places: &[&str]) -> Result<Endpoint> {
        let url = Template::read(settings, key, places)?;
        let start = Url::parse(url.start()).ok().filter(|it| ["http", "https"].contains(&it.scheme()));
        let start =
            start.ok_or_else(|| settings.fault(key, "it must begin with http://HOST or https://HOST"))?;
        if url.has_places()
            && !url.start().split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']))
        {
            return Err(settings.fault(key, "a place may stand only in its path or its query"));
        }
        for (key, kind) in
            [("connection.user", "BASIC"), ("connection.password", "BASIC"), ("bearer.token", "BEARER")]
        {
            if settings.optional(key).is_some() != (settings.text("auth.type") == kind) {
                return Err(
                    settings.fault(key, format_args!("it is needed with auth.type={kind}, and only then"))
                );
            }
        }
        let mut headers = HeaderMap::new();
        for line in settings
            .text("headers")
            .split(settings.text("header.separator"))
            .filter(|it| !it.trim().is_empty())
        {
            let parts = line.split_once(':').map(|(name, value)| {
                (HeaderName::try_from(name.trim()), HeaderValue::try_from(value.trim()))
            });
            let Some((Ok(name), Ok(value))) = parts else {
                return Err(settings.fault("headers", "each is Name: value, on one line"));
            };
            headers.append(name, value);
        }
        let timeout = settings.millis("http.request.timeout.ms").expect("it has a default");
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .no_proxy()
            .timeout(timeout)
            .pool_idle_timeout(Duration::from_secs(4));
        let builder = match tls::client(settings, start.scheme() == "https")? {
            Some(config) => builder.tls_backend_preconfigured(config),
            None => builder.tls_certs_only([]),
        };
        Ok(Endpoint { client: builder.build().of_setting(key)?, url, settings: settings.clone(), headers })
    }

    fn request(&self, method: Method, url: &str) -> RequestBuilder {
        let (request, settings) =
            (self.client.request(method, url).headers(self.headers.clone()), &self.settings);
        match settings.text("auth.type") {
            "BASIC" => {
                request.basic_auth(settings.text("connection.user"), settings.optional("connection.password"))
            }
            "BEARER" => request.bearer_auth(settings.text("bearer.token")),
            _ => request,
        }
    }
}

/// A URL may hold a key, so no message has it.
fn failure(error: reqwest::Error) -> Error {
    error.without_url().into()
}

async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            fail!("the answer has more than {} MiB", MAX_ANSWER_BYTES >> 20);
        }
    }
    Ok(body)
}
