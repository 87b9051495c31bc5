//! Mutual TLS between two certificates that are made for one run, and pinned by the other side.

use std::io;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use p521::ecdsa::signature::Verifier;
use p521::ecdsa::{DerSignature, VerifyingKey};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
};
use tokio::net::UnixStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

/// The name that Terraform expects in the certificate.
const HOST: &str = "localhost";
/// What Terraform signs with, and ring cannot check.
const P521: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// This side of the connection.
pub struct Identity {
    certificate: CertificateDer<'static>,
    acceptor: TlsAcceptor,
}

impl Identity {
    /// An identity that accepts only the client with the certificate in `client`, if there is one.
    pub fn for_client(client: Option<String>) -> io::Result<Option<Self>> {
        let client = client.filter(|pem| !pem.is_empty());
        let identity = client.map(|pem| Self::new(&pem)).transpose();
        identity.map_err(|cause| io::Error::other(format!("cannot set TLS up: {cause}")))
    }

    fn new(client: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let provider = crypto();
        let pinned = Pinned {
            certificate: CertificateDer::from_pem_slice(client.as_bytes())?,
            algorithms: provider.signature_verification_algorithms,
        };
        let own = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
        let certificate = own.cert.der().clone();
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(Arc::new(pinned))
            .with_single_cert(vec![certificate.clone()], key.into())?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            certificate,
            acceptor: Arc::new(config).into(),
        })
    }

    /// Its certificate, as the handshake's line has it.
    pub fn certificate(&self) -> String {
        BASE64_STANDARD_NO_PAD.encode(&self.certificate)
    }

    pub async fn accept(&self, plain: io::Result<UnixStream>) -> io::Result<TlsStream<UnixStream>> {
        self.acceptor.accept(plain?).await
    }
}

fn crypto() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring is the workspace's one crypto backend")]
    Arc::new(ring::default_provider())
}

#[derive(Debug)]
struct Pinned {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        match *shown == self.certificate {
            true => Ok(ClientCertVerified::assertion()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::PeerIncompatible::Tls12NotOfferedOrEnabled.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if signed.scheme != P521 {
            return verify_tls13_signature(message, certificate, signed, &self.algorithms);
        }
        let verified = verify_p521(message, certificate, signed.signature());
        let valid = verified.map(|()| HandshakeSignatureValid::assertion());
        valid.ok_or(CertificateError::BadSignature.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        [vec![P521], self.algorithms.supported_schemes()].concat()
    }
}

fn verify_p521(message: &[u8], certificate: &[u8], signature: &[u8]) -> Option<()> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let point = &certificate.public_key().subject_public_key.data;
    let key = VerifyingKey::from_sec1_bytes(point).ok()?;
    key.verify(message, &DerSignature::try_from(signature).ok()?)
        .ok()
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConfig, RootCertStore};
    use tokio_rustls::TlsConnector;

    use super::*;

    #[tokio::test]
    async fn only_the_holder_of_the_announced_certificate_gets_in() {
        let client = || rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
        let (terraform, other) = (client(), client());
        let identity = Identity::new(&terraform.cert.pem()).unwrap();
        for (who, is_admitted) in [(Some(terraform), true), (Some(other), false), (None, false)] {
            let mut roots = RootCertStore::empty();
            roots.add(identity.certificate.clone()).unwrap();
            let config = ClientConfig::builder_with_provider(crypto())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots);
            let config = match who {
                None => config.with_no_client_auth(),
                Some(who) => {
                    let key = PrivatePkcs8KeyDer::from(who.signing_key.serialize_der());
                    let chain = vec![who.cert.der().clone()];
                    config.with_client_auth_cert(chain, key.into()).unwrap()
                }
            };
            let (ours, theirs) = UnixStream::pair().unwrap();
            let calling =
                TlsConnector::from(Arc::new(config)).connect(HOST.try_into().unwrap(), theirs);
            let (accepted, _called) = tokio::join!(identity.accept(Ok(ours)), calling);
            assert_eq!(accepted.is_ok(), is_admitted);
        }
    }
}
