//! Key stores and trust stores, made as operators make them: by the JDK's keytool.

use std::thread;

use anyhow::Result;
use tempfile::TempDir;

use crate::interop::expect::PATIENCE;
use crate::jvm::{Jdk, SHORT_LIVED};
use crate::process::Run;
use crate::workspace;

pub const PASSWORD: &str = "store-secret";

/// The common name in every client's certificate.
pub const CLIENT: &str = "certified-user";

/// Holds `ca.pem`; `trust`, `node` and `client`, each as `.p12` and `.jks`; `expired.p12`; and `untrusted.p12`.
pub struct Stores {
    folder: TempDir,
    jdk: Jdk,
}

impl Stores {
    pub fn make() -> Result<Self> {
        let stores = Self { folder: workspace::scratch()?, jdk: Jdk::newest()? };
        let generate = |alias, rest: &str| format!("-genkeypair -keystore all.p12 -alias {alias} {rest}");
        let copy = |alias, extension, kind| {
            format!(
                "-importkeystore -srckeystore all.p12 -srcstorepass {PASSWORD} -srcalias {alias} \
                 -destkeystore {alias}.{extension} -deststoretype {kind}"
            )
        };
        let client = format!("-keyalg EC -dname CN={CLIENT},OU=Tests");
        let authority = "-keyalg EC -dname CN=Authority -ext bc:c -startdate -9d";
        for step in [
            generate("ca", authority),
            generate("node", "-signer ca -keyalg RSA -keysize 2048 -dname CN=node -ext san=ip:127.0.0.1"),
            generate("client", &format!("-signer ca {client}")),
            generate("expired", &format!("-signer ca {client} -startdate -3d -validity 1")),
            // It has the real authority's name, or Java would not even show what it signed.
            generate("impostor", authority),
            generate("untrusted", &format!("-signer impostor {client}")),
            "-exportcert -keystore all.p12 -alias ca -rfc -file ca.pem".to_owned(),
        ] {
            stores.keytool(&step)?;
        }

        let mut steps = Vec::from(["expired", "untrusted"].map(|alias| copy(alias, "p12", "PKCS12")));
        for (extension, kind) in [("p12", "PKCS12"), ("jks", "JKS")] {
            steps.extend(["node", "client"].map(|alias| copy(alias, extension, kind)));
            steps.push(format!(
                "-importcert -noprompt -file ca.pem -keystore trust.{extension} -storetype {kind}"
            ));
        }
        thread::scope(|scope| {
            let running: Vec<_> = steps.iter().map(|step| scope.spawn(|| stores.keytool(step))).collect();
            running.into_iter().try_for_each(|step| step.join().expect("running a program does not panic"))
        })?;
        Ok(stores)
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Kafka's settings for one store. `role` is `keystore` or `truststore`.
    pub fn settings(&self, role: &str, name: &str) -> [(String, String); 3] {
        let kind = if name.ends_with(".jks") { "JKS" } else { "PKCS12" };
        [("location", self.path(name)), ("type", kind.to_owned()), ("password", PASSWORD.to_owned())]
            .map(|(key, value)| (format!("ssl.{role}.{key}"), value))
    }

    fn keytool(&self, args: &str) -> Result<()> {
        let mut keytool = self.jdk.command("keytool");
        keytool.args(SHORT_LIVED.iter().map(|flag| format!("-J{flag}"))).current_dir(&self.folder);
        keytool.args(args.split_whitespace()).args(["-storepass", PASSWORD]).run(PATIENCE).map(drop)
    }
}
