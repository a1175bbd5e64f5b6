//! The checks that rustls calls during a handshake.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::TlsError;
use crate::names::{Hosts, parse};
use crate::trust::{Role, Trust, is_signed_by, refusal};

#[derive(Debug)]
pub(crate) struct ServerVerifier {
    pub(crate) trust: Trust,
    pub(crate) checks_name: bool,
}

#[derive(Debug)]
pub(crate) struct ClientVerifier {
    pub(crate) trust: Trust,
    pub(crate) is_required: bool,
}

/// The peer's proof that it has the certificate's key. rustls's own functions would refuse version 1.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let certificate = parse(der).map_err(TlsError::into_verdict)?;
            let holds = self.trust.algorithms.mapping.iter().any(|&(scheme, algorithms)| {
                scheme == signed.scheme
                    && is_signed_by(certificate.public_key().raw, algorithms, message, signed.signature())
            });
            holds.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let public_key = parse(der).map_err(TlsError::into_verdict)?.public_key().raw.to_vec();
            verify_tls13_signature_with_raw_key(message, &public_key.into(), signed, &self.trust.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.trust.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.trust.verify(der, intermediates, Role::Server, now).map_err(TlsError::into_verdict)?;
        if self.checks_name {
            self.check_name(der, intermediates, host).map_err(TlsError::into_verdict)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ServerVerifier {
    fn check_name(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), TlsError> {
        let certificate = parse(der)?;
        let mut hosts = Hosts::of(&certificate);
        // An authority's limits are not applied to the common name.
        if !self.trust.limits_names(intermediates) {
            hosts = hosts.or_common_name(&certificate);
        }
        if hosts.include(host) {
            return Ok(());
        }
        let fault = format!(
            "names {:?} and not {}; connect by one of its names, add this one to its subject alternative names, \
             or set ssl.endpoint.identification.algorithm to an empty value",
            hosts.list(),
            host.to_str()
        );
        Err(refusal(&certificate, &fault))
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.trust.hints
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.verify(der, intermediates, Role::Client, now).map_err(TlsError::into_verdict)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
