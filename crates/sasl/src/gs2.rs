//! The header and the spelling of names that SCRAM and OAUTHBEARER share (RFC 5801).

pub(crate) struct Header<'a> {
    /// As it was sent, with both commas.
    pub text: &'a str,
    pub acting_as: Option<String>,
}

/// The header and what follows it. None also if the client insists on channel binding.
pub(crate) fn split(message: &str) -> Option<(Header<'_>, &str)> {
    // `y` is a client that could bind, and sees that this server cannot.
    let (acting_as, rest) = message.strip_prefix("n,").or(message.strip_prefix("y,"))?.split_once(',')?;
    let acting_as = match acting_as {
        "" | "a=" => None,
        field => Some(unescape(field.strip_prefix("a=")?)?),
    };
    Some((Header { text: &message[..message.len() - rest.len()], acting_as }, rest))
}

/// Kafka applies no SASLprep, so a name is otherwise sent as it is.
pub(crate) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(crate) fn unescape(text: &str) -> Option<String> {
    let name = text.replace("=2C", ",").replace("=3D", "=");
    (!name.is_empty() && !name.contains('\0') && escape(&name) == text).then_some(name)
}
