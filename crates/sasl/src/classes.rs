//! The settings that name Java classes. Kafka's own classes stand for behaviour that Kasen has built in.

use kasen_wire::access::Properties;

use crate::SetupError;
use crate::values::Values;

const PACKAGE: &str = "org.apache.kafka.common.security.";

pub(crate) const SERVER_HANDLER: &str = "sasl.server.callback.handler.class";
pub(crate) const UNSECURED_VALIDATOR: &str =
    "oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";

/// Each key with the classes that it may name, below [`PACKAGE`]. `secured` is where Kafka 3 had them.
const STOCK: &[(&str, &[&str])] = &[
    (
        SERVER_HANDLER,
        &[
            "oauthbearer.OAuthBearerValidatorCallbackHandler",
            "oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
            UNSECURED_VALIDATOR,
            "plain.internals.PlainServerCallbackHandler",
            "scram.internals.ScramServerCallbackHandler",
            "authenticator.SaslServerCallbackHandler",
        ],
    ),
    (
        "sasl.client.callback.handler.class",
        &[
            "authenticator.SaslClientCallbackHandler",
            "kerberos.KerberosClientCallbackHandler",
            "oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
        ],
    ),
    (
        "sasl.login.callback.handler.class",
        &[
            "oauthbearer.OAuthBearerLoginCallbackHandler",
            "oauthbearer.secured.OAuthBearerLoginCallbackHandler",
            "oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler",
            "authenticator.AbstractLogin$DefaultLoginCallbackHandler",
        ],
    ),
    (
        "sasl.login.class",
        &[
            "authenticator.DefaultLogin",
            "kerberos.KerberosLogin",
            "oauthbearer.internals.OAuthBearerRefreshingLogin",
        ],
    ),
    (
        "sasl.oauthbearer.jwt.retriever.class",
        &[
            "oauthbearer.DefaultJwtRetriever",
            "oauthbearer.ClientCredentialsJwtRetriever",
            "oauthbearer.FileJwtRetriever",
        ],
    ),
    (
        "sasl.oauthbearer.jwt.validator.class",
        &[
            "oauthbearer.DefaultJwtValidator",
            "oauthbearer.BrokerJwtValidator",
            "oauthbearer.ClientJwtValidator",
        ],
    ),
];

/// Whether `key` names Kafka's class `class`.
pub(crate) fn names(values: &Properties, key: &str, class: &str) -> bool {
    values.text(key).and_then(|given| given.strip_prefix(PACKAGE)) == Some(class)
}

/// Any other class may hold checks that the operator relies on, so going on without it is not safe.
pub(crate) fn refuse_others(values: &Properties) -> Result<(), SetupError> {
    for (key, stock) in STOCK {
        if let Some(given) = values.text(key)
            && !stock.iter().any(|class| names(values, key, class))
        {
            let problem = format!(
                "Kasen cannot run the Java class {given:?}; remove the setting to use the built-in mechanism"
            );
            return Err(SetupError::new(key, problem));
        }
    }
    Ok(())
}
