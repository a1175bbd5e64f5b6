//! Functions of URLs, as RFC 3986 has them.

use fluent_uri::IriRef;
use percent_encoding::percent_decode_str;

use super::Pattern::{Int, Text};
use super::{Function, function};
use crate::Value;
use crate::error::{Flaw, Outcome};

type Url<'a> = IriRef<&'a str>;

pub fn all() -> Vec<Function> {
    let part = |name, about, of, pick: fn(Url<'_>, &[Value]) -> Option<Value>| {
        let parameters = if name == "URL_EXTRACT_PARAMETER" { &[Text, Text][..] } else { &[Text] };
        function(name, about)
            .prepared(parameters, of, move |_| Box::new(move |a| Ok(pick(parse(&a[0])?, a).into())))
    };
    vec![
        function("URL_DECODE_PARAM", "A form's value as plain text.")
            .plain(&[Text], Text, |a| Ok(decoded(&a[0].text().replace('+', " ")))),
        function("URL_ENCODE_PARAM", "Text as a form's value.").plain(&[Text], Text, |a| {
            Ok(form_urlencoded::byte_serialize(a[0].bytes()).collect::<String>().into())
        }),
        part("URL_EXTRACT_FRAGMENT", "What follows the `#`, decoded.", Text, |url, _| {
            Some(decoded(url.fragment()?.as_str()))
        }),
        part("URL_EXTRACT_HOST", "The host.", Text, |url, _| {
            Some(url.authority()?.host()).filter(|it| !it.is_empty()).map(Value::from)
        }),
        part("URL_EXTRACT_PARAMETER", "The value of that parameter, decoded.", Text, |url, a| {
            let mut pairs = url.query()?.as_str().split('&').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| decoded(name) == a[1]).map(|(_, value)| decoded(value))
        }),
        part("URL_EXTRACT_PATH", "The path, decoded.", Text, |url, _| Some(decoded(url.path().as_str()))),
        part("URL_EXTRACT_PORT", "The port, if it is given.", Int, |url, _| {
            Some(url.authority()?.port()?.as_str().parse::<i32>().ok()?.into())
        }),
        part("URL_EXTRACT_PROTOCOL", "The scheme.", Text, |url, _| Some(url.scheme()?.as_str().into())),
        part("URL_EXTRACT_QUERY", "What follows the `?`, decoded.", Text, |url, _| {
            Some(decoded(url.query()?.as_str()))
        }),
    ]
}

fn parse(text: &Value) -> Outcome<Url<'_>> {
    IriRef::parse(text.text()).map_err(|error| Flaw::new(format_args!("it is no URL: {error}")))
}

fn decoded(text: &str) -> Value {
    percent_decode_str(text).decode_utf8_lossy().as_ref().into()
}
