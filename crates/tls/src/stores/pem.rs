//! PEM, also as a properties file leaves it: on one line, with spaces or nothing where the breaks were.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64;
use rustls::pki_types::PrivateKeyDer;

use super::{Contents, pkcs12};

pub(super) const BEGIN: &str = "-----BEGIN ";

pub(super) fn read(text: &str, key_password: Option<&str>, wants_keys: bool) -> Result<Contents, String> {
    let mut contents = Contents::default();
    // Environment variables often hold the two characters in place of a break.
    let text = text.replace(r"\n", "\n").replace(r"\r", "\r");
    for block in text.split(BEGIN).skip(1) {
        let cut_short = || "has a PEM block without its END line; copy it again, whole".to_owned();
        let (label, rest) = block.split_once("-----").ok_or_else(cut_short)?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----")).ok_or_else(cut_short)?;
        let decode = || {
            let damaged = |_| "has a PEM block that is not valid base64; copy it again, whole".to_owned();
            BASE64.decode(String::from_iter(body.split_whitespace())).map_err(damaged)
        };
        match label {
            "CERTIFICATE" => contents.certificates.push(decode()?.into()),
            _ if !wants_keys => {}
            _ if body.contains("Proc-Type:") => {
                return Err(
                    "has a key in OpenSSL's old encrypted form; convert it with `openssl pkcs8 -topk8 \
                            -in OLD.pem -out NEW.pem`"
                        .into(),
                );
            }
            "PRIVATE KEY" => contents.keys.push(PrivateKeyDer::Pkcs8(decode()?.into())),
            "RSA PRIVATE KEY" => contents.keys.push(PrivateKeyDer::Pkcs1(decode()?.into())),
            "EC PRIVATE KEY" => contents.keys.push(PrivateKeyDer::Sec1(decode()?.into())),
            "ENCRYPTED PRIVATE KEY" => {
                let password = key_password.ok_or("has an encrypted key; set ssl.key.password")?;
                contents.keys.push(pkcs12::decrypt_key(&decode()?, password)?);
            }
            _ => {}
        }
    }
    Ok(contents)
}
