//! Decides whether a token is good, and whose it is.

use kasen_env::Env;
use kasen_wire::access::{Principal, Properties};

use super::OPTIONS;
use super::endpoint::Endpoint;
use super::jwt::{Jwt, MAX_TOKEN_BYTES};
use super::key_source::{self, KeySource};
use crate::classes::{self, SERVER_HANDLER, UNSECURED_VALIDATOR};
use crate::jaas::Jaas;
use crate::values::Values;
use crate::{Login, Refusal, SetupError};

/// All that a client is told, in the words of RFC 7628.
const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;

const ISSUER: &str = "sasl.oauthbearer.expected.issuer";
const AUDIENCE: &str = "sasl.oauthbearer.expected.audience";

pub(crate) struct Validator {
    env: Env,
    /// None if the operator asked for unsigned tokens.
    keys: Option<KeySource>,
    rules: Rules,
}

struct Rules {
    issuer: Option<String>,
    /// Empty if any will do.
    audiences: Vec<String>,
    skew_ms: i64,
    user_claim: String,
    scope_claim: String,
    required_scopes: Vec<String>,
}

impl Validator {
    pub async fn new(env: &Env, values: &Properties, jaas: Option<&Jaas>) -> Result<Validator, SetupError> {
        jaas.map_or(Ok(()), |jaas| jaas.allow_only(OPTIONS))?;
        let is_unsecured = classes::names(values, SERVER_HANDLER, UNSECURED_VALIDATOR);
        let mut rules = Rules::new(values)?;
        let keys = match (Endpoint::new(env, values, key_source::URL, jaas)?, is_unsecured) {
            (Some(endpoint), false) => {
                rules.check_complete(values, jaas)?;
                Some(KeySource::start(endpoint, values).await?)
            }
            (None, true) => {
                rules.take_unsecured_options(jaas)?;
                tracing::warn!("OAUTHBEARER accepts unsigned tokens, so anyone can log in as any user");
                None
            }
            (Some(_), true) => {
                let problem =
                    format!("this class checks no signatures, yet {} is set; remove one", key_source::URL);
                return Err(SetupError::new(SERVER_HANDLER, problem));
            }
            (None, false) => {
                let problem = "OAUTHBEARER needs the keys of the token issuer; set this to their address";
                return Err(SetupError::new(key_source::URL, problem));
            }
        };
        Ok(Validator { env: env.clone(), keys, rules })
    }

    pub fn checks_signatures(&self) -> bool {
        self.keys.is_some()
    }

    pub async fn check(&self, token: &str) -> Result<Login, Refusal> {
        let refuse =
            |reason: &str| Refusal { message: INVALID_TOKEN.into(), reason: reason.into(), user: None };
        let token = Jwt::parse(token)
            .ok_or_else(|| refuse(&format!("the token is not a JWT of at most {MAX_TOKEN_BYTES} bytes")))?;
        self.judge(&token).await.map_err(|reason| match token.text(&self.rules.user_claim) {
            Some(user) => refuse(reason).of(user),
            None => refuse(reason),
        })
    }

    async fn judge(&self, token: &Jwt<'_>) -> Result<Login, &'static str> {
        if token.header.crit.is_some() {
            return Err("the token depends on an extension that is not supported");
        }
        match &self.keys {
            Some(keys) => keys.verify(token).await?,
            None if token.header.alg == "none" && token.signature.is_empty() => {}
            None => return Err("the token is signed, and there are no keys to check it with"),
        }
        if self.keys.is_some() && token.time_ms("iat").is_none() {
            return Err("the token has no time of issue");
        }
        self.rules.apply(token, self.env.clock.now_ms())
    }
}

impl Rules {
    fn new(values: &Properties) -> Result<Rules, SetupError> {
        Ok(Rules {
            issuer: values.text(ISSUER).map(str::to_owned),
            audiences: values.list(AUDIENCE).into_iter().map(str::to_owned).collect(),
            skew_ms: values.number("sasl.oauthbearer.clock.skew.seconds", 30, 0..=i64::from(i32::MAX))?
                * 1000,
            user_claim: values.text("sasl.oauthbearer.sub.claim.name").unwrap_or("sub").to_owned(),
            scope_claim: values.text("sasl.oauthbearer.scope.claim.name").unwrap_or("scope").to_owned(),
            required_scopes: Vec::new(),
        })
    }

    /// An issuer signs tokens for other services and tenants with the same keys.
    fn check_complete(&self, values: &Properties, jaas: Option<&Jaas>) -> Result<(), SetupError> {
        for (key, claim, is_set) in
            [(ISSUER, "issuer", self.issuer.is_some()), (AUDIENCE, "audience", !self.audiences.is_empty())]
        {
            let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
            if !values.flag(&waiver)? && !is_set {
                let problem = format!(
                    "set it to the {claim} that tokens must name, or set {waiver}=true to accept any"
                );
                return Err(SetupError::new(key, problem));
            }
            if !is_set {
                tracing::warn!("OAUTHBEARER accepts tokens of any {claim}; set {key}");
            }
        }
        match jaas {
            Some(jaas) if jaas.prefixed("unsecuredValidator").next().is_some() => {
                Err(jaas.error("the unsecuredValidator options do not apply to signed tokens; remove them"))
            }
            _ => Ok(()),
        }
    }

    fn take_unsecured_options(&mut self, jaas: Option<&Jaas>) -> Result<(), SetupError> {
        let options: Properties = jaas.into_iter().flat_map(Jaas::options).collect();
        self.skew_ms =
            options.number("unsecuredValidatorAllowableClockSkewMs", 0, 0..=i64::from(i32::MAX))?;
        if let Some(claim) = options.text("unsecuredValidatorPrincipalClaimName") {
            self.user_claim = claim.to_owned();
        }
        if let Some(claim) = options.text("unsecuredValidatorScopeClaimName") {
            self.scope_claim = claim.to_owned();
        }
        let scopes = options.text("unsecuredValidatorRequiredScope").unwrap_or_default();
        self.required_scopes = scopes.split_whitespace().map(str::to_owned).collect();
        Ok(())
    }

    fn apply(&self, token: &Jwt, now_ms: i64) -> Result<Login, &'static str> {
        let expiry_ms = token.time_ms("exp").ok_or("the token has no time of expiry")?;
        let last_ms = expiry_ms.saturating_add(self.skew_ms);
        if now_ms >= last_ms {
            return Err("the token has expired");
        }
        let has_begun = |start_ms| start_ms <= now_ms + self.skew_ms;
        if token.claims.contains_key("nbf") && !token.time_ms("nbf").is_some_and(has_begun) {
            return Err("the token is not valid yet");
        }
        if self.issuer.as_ref().is_some_and(|issuer| token.text("iss") != Some(issuer)) {
            return Err("the token is from another issuer");
        }
        let is_expected = |audience: &&str| self.audiences.iter().any(|expected| expected == audience);
        if !self.audiences.is_empty() && !token.texts("aud").iter().any(is_expected) {
            return Err("the token is for another audience");
        }
        let scopes: Vec<&str> =
            token.texts(&self.scope_claim).into_iter().flat_map(str::split_whitespace).collect();
        if !self.required_scopes.iter().all(|required| scopes.contains(&required.as_str())) {
            return Err("the token lacks a required scope");
        }
        let user = token.text(&self.user_claim).map(str::trim).filter(|user| !user.is_empty());
        Ok(Login {
            principal: Principal::user(user.ok_or("the token names no user")?),
            // One that only the skew lets in must not start a session that is already over.
            expires_at_ms: Some(if now_ms < expiry_ms { expiry_ms } else { last_ms }),
        })
    }
}
