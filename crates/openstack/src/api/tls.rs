//! Which CAs to trust, and the errors for an untrusted certificate.

use std::sync::Arc;

use kedger_engine::Failure;
use kedger_http::SystemTrust;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError,
    RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;
use x509_parser::parse_x509_certificate;

use crate::credentials::Credentials;

/// The settings, and the system's trust store if that is what they rely on.
pub(super) fn config(
    credentials: &Credentials,
) -> Result<(ClientConfig, Option<Arc<SystemTrust>>), Failure> {
    let unusable = |what: &str, cause: &dyn std::fmt::Display| {
        let source = &credentials.source;
        Failure::permanent(format!("cannot use the {what} from {source}: {cause}"))
    };
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier::new(credentials, Arc::clone(&provider));
    let system = verifier.system.clone();
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("TLS settings", &error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(own) = &credentials.client_certificate else {
        return Ok((builder.with_no_client_auth(), system));
    };
    let key = PrivateKeyDer::from_pem_slice(own.key_pem.expose_secret().as_bytes());
    let key = key.map_err(|_| unusable("client's key", &"it is not PEM"))?;
    let config = builder.with_client_auth_cert(certificates(&own.chain_pem), key);
    let config = config.map_err(|error| unusable("client's certificate and key", &error))?;
    Ok((config, system))
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    let parsed = CertificateDer::pem_slice_iter(pem.as_bytes());
    parsed.flatten().collect()
}

/// The standard verifier, with the certificate's issuer added to its errors.
#[derive(Debug)]
struct Verifier {
    insecure: bool,
    /// What `cacert` holds.
    bundle: Vec<CertificateDer<'static>>,
    /// Having no CA at all is not an error until HTTPS is used.
    usual: Result<Arc<dyn ServerCertVerifier>, Error>,
    system: Option<Arc<SystemTrust>>,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    fn new(credentials: &Credentials, provider: Arc<CryptoProvider>) -> Self {
        let bundle = certificates(credentials.ca_pem.as_deref().unwrap_or_default());
        let system = bundle
            .is_empty()
            .then(|| SystemTrust::new(Arc::clone(&provider)).map(Arc::new));
        let usual = if let Some(system) = &system {
            system.clone().map(|verifier| verifier as _)
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(bundle.iter().cloned());
            WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                .build()
                .map(|verifier| verifier as _)
                .map_err(|error| Error::General(error.to_string()))
        };
        Self {
            insecure: credentials.insecure,
            bundle,
            usual,
            system: system.and_then(Result::ok),
            provider,
        }
    }

    /// Private clouds often serve the very certificate that `cacert` holds. OpenSSL and Go accept
    /// that, but the standard verifier does not if it is marked as a CA.
    fn verify_listed(
        certificate: &CertificateDer<'_>,
        name: &ServerName<'_>,
    ) -> Result<ServerCertVerified, Error> {
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        match parse_x509_certificate(certificate) {
            Ok((_, parsed)) if parsed.validity().is_valid() => Ok(ServerCertVerified::assertion()),
            _ => Err(CertificateError::Expired.into()),
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let outcome = if self.bundle.iter().any(|listed| listed == certificate) {
            Self::verify_listed(certificate, name)
        } else {
            let usual = self.usual.clone();
            usual.and_then(|usual| {
                usual.verify_server_cert(certificate, intermediates, name, ocsp, now)
            })
        };
        outcome.map_err(|cause| {
            let parsed = parse_x509_certificate(certificate);
            let issuer = parsed.map(|(_, parsed)| parsed.issuer().to_string());
            Error::Other(OtherError(Arc::new(Untrusted {
                cause,
                issuer: issuer.unwrap_or_default().replace(char::is_control, " "),
                has_bundle: !self.bundle.is_empty(),
            })))
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.insecure {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.insecure {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = &self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Untrusted {
    cause: Error,
    issuer: String,
    has_bundle: bool,
}

impl Untrusted {
    fn help(&self) -> &'static str {
        use CertificateError as Fault;
        match &self.cause {
            Error::InvalidCertificate(
                Fault::NotValidForName | Fault::NotValidForNameContext { .. },
            ) => "use a host name that the certificate has",
            Error::InvalidCertificate(
                Fault::Expired
                | Fault::ExpiredContext { .. }
                | Fault::NotValidYet
                | Fault::NotValidYetContext { .. },
            ) => "check this machine's clock; if it is right, the cloud needs a new certificate",
            _ if self.has_bundle => {
                "add this issuer's certificate to the file that OS_CACERT or cacert names"
            }
            _ => {
                "set OS_CACERT, or cacert in clouds.yaml, to a file with this issuer's certificate"
            }
        }
    }
}

/// The failure for a TLS error that is permanent.
pub(super) fn refusal(endpoint: &str, error: &Error) -> Option<Failure> {
    use AlertDescription as Alert;
    let help = match error {
        Error::Other(OtherError(inner)) => {
            let untrusted: &Untrusted = inner.downcast_ref()?;
            return Some(
                Failure::permanent(format!("the certificate of {endpoint} is not trusted"))
                    .with("issuer", &untrusted.issuer)
                    .with("cause", untrusted)
                    .help(untrusted.help()),
            );
        }
        Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired
            | Alert::HandshakeFailure,
        ) => "if the cloud asks for a client's certificate, check OS_CERT and OS_KEY",
        Error::InvalidMessage(_) => "check whether this address should begin with http://",
        Error::PeerIncompatible(_) | Error::AlertReceived(Alert::ProtocolVersion) => {
            "kedger needs TLS 1.2 or later"
        }
        _ => return None,
    };
    Some(Failure::permanent(format!("TLS with {endpoint} failed: {error}")).help(help))
}
