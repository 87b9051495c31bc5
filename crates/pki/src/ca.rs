use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyUsagePurpose, SerialNumber,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use x509_parser::pem::parse_x509_pem;

use crate::keyset::{Key, Keyset, fingerprint};
use crate::{Error, Result, Secret, groups, random};

const LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 3653);
/// A machine whose clock is behind must still accept a new CA.
const BACKDATING: SignedDuration = SignedDuration::from_hours(48);
const MOST_GROUPS: usize = 21;

/// A certificate and its private key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keypair {
    /// The certificate, as PEM.
    pub certificate: String,
    /// The key, as PKCS #8 PEM.
    pub key: Secret,
}

impl Keypair {
    /// The last moment at which the certificate is valid.
    pub fn expires(&self) -> Result<Timestamp> {
        expiry(&self.certificate).ok_or(Error::Damaged("a certificate"))
    }
}

impl Key for Keypair {
    fn id(&self) -> String {
        fingerprint(&self.certificate)
    }

    fn validity(&self) -> Option<(Timestamp, Timestamp)> {
        validity(&parse_x509_pem(self.certificate.as_bytes()).ok()?.1.contents)
    }
}

/// The last moment at which the first certificate in a PEM text is valid.
pub fn expiry(certificate: &str) -> Option<Timestamp> {
    expiry_of_der(&parse_x509_pem(certificate.as_bytes()).ok()?.1.contents)
}

/// The last moment at which a certificate in DER is valid.
pub fn expiry_of_der(certificate: &[u8]) -> Option<Timestamp> {
    Some(validity(certificate)?.1)
}

fn validity(der: &[u8]) -> Option<(Timestamp, Timestamp)> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let validity = certificate.validity();
    let moment = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).ok();
    moment(validity.not_before).zip(moment(validity.not_after))
}

/// Which end of a connection a certificate may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Client,
    Server,
    /// Both ends.
    Peer,
}

impl Usage {
    fn purposes(self) -> Vec<ExtendedKeyUsagePurpose> {
        use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
        match self {
            Self::Client => vec![ClientAuth],
            Self::Server => vec![ServerAuth],
            Self::Peer => vec![ServerAuth, ClientAuth],
        }
    }
}

/// What a certificate is to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// To Kubernetes, the user.
    pub common_name: String,
    /// To Kubernetes, the groups.
    pub organizations: Vec<String>,
    pub usage: Usage,
    /// DNS names and IP addresses.
    pub names: Vec<String>,
    pub not_before: Timestamp,
    /// Capped at the CA's own expiry.
    pub not_after: Timestamp,
}

impl Request {
    fn refuse(&self, reason: impl Into<String>) -> Error {
        Error::Refused {
            common_name: self.common_name.clone(),
            reason: reason.into(),
        }
    }

    pub(crate) fn params(&self, ca_expires: Timestamp) -> Result<CertificateParams> {
        if ca_expires <= self.not_before {
            return Err(self.refuse(format!("its CA expired at {ca_expires}")));
        }
        if self.not_after <= self.not_before {
            return Err(self.refuse("it would end before it begins"));
        }
        if self.organizations.len() > MOST_GROUPS {
            return Err(self.refuse(format!("it can name {} groups at most", MOST_GROUPS)));
        }
        let mut params = CertificateParams::new(self.names.clone())
            .map_err(|cause| self.refuse(format!("a name is not ASCII ({cause})")))?;
        params.distinguished_name = subject(&self.common_name);
        params.serial_number = Some(serial()?);
        params.not_before = x509_time(self.not_before)?;
        params.not_after = x509_time(self.not_after.min(ca_expires))?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = self.usage.purposes();
        params.use_authority_key_identifier_extension = true;
        Ok(params)
    }
}

/// A certificate authority: one keypair that signs, and any others that are still trusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CertificateAuthority(pub(crate) Keyset<Keypair>);

impl CertificateAuthority {
    /// A new CA, valid from two days before `now` until ten years after.
    pub fn new(common_name: &str, now: Timestamp) -> Result<Self> {
        let from_now = |offset| x509_time(now.checked_add(offset).map_err(Error::generate)?);
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(common_name);
        params.serial_number = Some(serial()?);
        params.not_before = from_now(-BACKDATING)?;
        params.not_after = from_now(LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::CrlSign,
        ];
        let key = new_key()?;
        let certificate = params.self_signed(&key).map_err(Error::generate)?;
        Ok(Self(Keyset::new(keypair(certificate.der(), &key))))
    }

    /// Imports an existing CA.
    pub(crate) fn of(mut pair: Keypair, now: Timestamp) -> Result<Self> {
        let unreadable = || Error::Unfit("its certificate is not in PEM format");
        let (rest, pem) = parse_x509_pem(pair.certificate.as_bytes()).map_err(|_| unreadable())?;
        let certificate = pem.parse_x509().map_err(|_| unreadable())?;
        let key = rcgen::KeyPair::from_pem(pair.key.expose());
        let key = key.map_err(|_| Error::Unfit("its key is not in unencrypted PKCS #8 format"))?;
        let objections = [
            (
                !rest.trim_ascii().is_empty(),
                "its file holds more than one certificate",
            ),
            (
                !certificate.is_ca(),
                "its certificate is not a CA certificate",
            ),
            (
                *certificate.public_key().subject_public_key.data != *key.public_key_raw(),
                "its key is not its certificate's",
            ),
            (pair.expires()? <= now, "its certificate has expired"),
        ];
        if let Some((_, objection)) = objections.into_iter().find(|(holds, _)| *holds) {
            return Err(Error::Unfit(objection));
        }
        pair.certificate = format!("{}\n", pair.certificate.trim());
        Ok(Self(Keyset::new(pair)))
    }

    pub fn primary_id(&self) -> String {
        self.primary().id()
    }

    pub fn trusted_ids(&self) -> BTreeSet<String> {
        self.0.trusted().map(Key::id).collect()
    }

    /// Every trusted certificate as PEM, the primary first.
    pub fn bundle(&self) -> String {
        self.0
            .trusted()
            .map(|keypair| keypair.certificate.as_str())
            .collect()
    }

    /// The certificates that have been rotated out, as PEM.
    pub fn retired_bundle(&self) -> String {
        self.0
            .retired()
            .map(|pair| pair.certificate.as_str())
            .collect()
    }

    /// The keypair that signs.
    pub fn primary(&self) -> &Keypair {
        &self.0.primary
    }

    /// Makes a new key and a certificate for it.
    pub fn issue(&self, request: &Request) -> Result<Keypair> {
        self.sign(
            &request.params(self.primary().expires()?)?,
            &request.organizations,
        )
    }

    pub(crate) fn sign(
        &self,
        params: &CertificateParams,
        organizations: &[String],
    ) -> Result<Keypair> {
        let (key, issuer) = (new_key()?, self.issuer()?);
        let template = params.signed_by(&key, &issuer).map_err(Error::generate)?;
        let certificate = groups::reissue(template.der(), organizations, issuer.key());
        Ok(keypair(&certificate.map_err(Error::generate)?, &key))
    }

    fn issuer(&self) -> Result<Issuer<'static, rcgen::KeyPair>> {
        // The parser's own errors can quote the key.
        let key = rcgen::KeyPair::from_pem(self.primary().key.expose())
            .map_err(|_| Error::Damaged("a CA's key"))?;
        Issuer::from_ca_cert_pem(&self.primary().certificate, key)
            .map_err(|_| Error::Damaged("a CA's certificate"))
    }
}

pub(crate) fn new_key() -> Result<rcgen::KeyPair> {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::generate)
}

fn keypair(der: &[u8], key: &rcgen::KeyPair) -> Keypair {
    let style = EncodeConfig::new().set_line_ending(LineEnding::LF);
    Keypair {
        certificate: pem::encode_config(&Pem::new("CERTIFICATE", der), style),
        key: Secret::new(key.serialize_pem()),
    }
}

fn subject(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

fn serial() -> Result<SerialNumber> {
    Ok(SerialNumber::from_slice(&random::bytes::<16>()?))
}

fn x509_time(moment: Timestamp) -> Result<OffsetDateTime> {
    OffsetDateTime::from_unix_timestamp(moment.as_second()).map_err(Error::generate)
}
