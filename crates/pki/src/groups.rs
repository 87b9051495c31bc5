//! Certificates that name several organizations, which Kubernetes treats as a user's groups.
//!
//! rcgen keeps one value of each type in a name, so x509-cert builds these from rcgen's template.

use rcgen::{KeyPair, PublicKeyData, SigningKey};
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{self, Builder, CertificateBuilder};
use x509_cert::der::asn1::{Any, BitString};
use x509_cert::der::oid::db::rfc4519::ORGANIZATION_NAME;
use x509_cert::der::{Decode, Document, Encode, Tag};
use x509_cert::ext::Extension;
use x509_cert::name::{Name, RdnSequence};
use x509_cert::spki::{self, AlgorithmIdentifierOwned, SubjectPublicKeyInfoRef};
use x509_cert::{Certificate, TbsCertificate};

/// Issues `template` again with the organizations at the start of its subject. Both are DER.
pub(crate) fn reissue(
    template: &[u8],
    organizations: &[String],
    key: &KeyPair,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let template = Certificate::from_der(template)?;
    let fields = template.tbs_certificate();
    let mut subject = RdnSequence::default();
    for organization in organizations {
        let (oid, value) = (
            ORGANIZATION_NAME,
            Any::new(Tag::Utf8String, organization.as_bytes())?,
        );
        subject.push(vec![AttributeTypeAndValue { oid, value }].try_into()?);
    }
    (fields.subject().iter_rdn()).for_each(|part| subject.push(part.clone()));
    let mut builder = CertificateBuilder::new(
        Profile(Name::hazmat_from_rdn_sequence(subject), fields),
        fields.serial_number().clone(),
        *fields.validity(),
        fields.subject_public_key_info().clone(),
    )?;
    let signer = Signer(key, fields.signature());
    let signature = BitString::from_bytes(&key.sign(&builder.finalize(&signer)?)?)?;
    Ok(builder.assemble(signature, &signer)?.to_der()?)
}

/// A subject, and the template that gives the issuer and the extensions.
struct Profile<'a>(Name, &'a TbsCertificate);

impl BuilderProfile for Profile<'_> {
    fn get_issuer(&self, _subject: &Name) -> Name {
        self.1.issuer().clone()
    }

    fn get_subject(&self) -> Name {
        self.0.clone()
    }

    fn build_extensions(
        &self,
        _key: SubjectPublicKeyInfoRef<'_>,
        _issuer_key: SubjectPublicKeyInfoRef<'_>,
        _fields: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        Ok(self.1.extensions().cloned().unwrap_or_default())
    }
}

/// Describes the CA's key to the builder. The signing itself is left to ring.
#[derive(Clone)]
struct Signer<'a>(&'a KeyPair, &'a AlgorithmIdentifierOwned);

impl signature::Keypair for Signer<'_> {
    type VerifyingKey = Self;

    fn verifying_key(&self) -> Self {
        self.clone()
    }
}

impl spki::EncodePublicKey for Signer<'_> {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Ok(self.0.subject_public_key_info().try_into()?)
    }
}

impl spki::DynSignatureAlgorithmIdentifier for Signer<'_> {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifierOwned> {
        Ok(self.1.clone())
    }
}
