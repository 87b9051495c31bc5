use std::net::IpAddr;

use x509_parser::oid_registry::OID_X509_EXT_SUBJECT_ALT_NAME;
use x509_parser::pem::parse_x509_pem;
use x509_parser::prelude::{
    AttributeTypeAndValue, FromDer, GeneralName, ParsedCriAttribute, ParsedExtension,
    X509CertificationRequest, X509Extension,
};

use crate::{Error, Result};

const MALFORMED: Error = Error::BadRequest("is malformed");

/// The names that a certificate signing request (CSR) asks for.
///
/// Its signature is not checked: the API server has done so before it stores one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CertificateRequest {
    pub common_name: String,
    pub organizations: Vec<String>,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    /// Whether it asks for any other kind of name, such as a URI or an e-mail address.
    pub other_names: bool,
}

impl CertificateRequest {
    /// Reads a PEM request. One that the signer might read differently is refused.
    pub fn parse(pem: &[u8]) -> Result<Self> {
        let block = only_block(pem)?;
        let (_, csr) = X509CertificationRequest::from_der(&block).map_err(|_| MALFORMED)?;
        let subject = &csr.certification_request_info.subject;
        let [common_name] = <[String; 1]>::try_from(texts(subject.iter_common_name())?)
            .map_err(|_| Error::BadRequest("must have exactly one common name"))?;
        let mut request = Self {
            common_name,
            organizations: texts(subject.iter_organization())?,
            ..Self::default()
        };
        for extension in extensions(&csr) {
            match extension.parsed_extension() {
                ParsedExtension::SubjectAlternativeName(names) => {
                    names
                        .general_names
                        .iter()
                        .for_each(|name| request.add(name));
                }
                _ if extension.oid == OID_X509_EXT_SUBJECT_ALT_NAME => return Err(MALFORMED),
                _ => {}
            }
        }
        Ok(request)
    }

    fn add(&mut self, name: &GeneralName) {
        match name {
            GeneralName::DNSName(name) => self.dns_names.push((*name).to_owned()),
            GeneralName::IPAddress(octets) => match address(octets) {
                Some(address) => self.addresses.push(address),
                None => self.other_names = true,
            },
            _ => self.other_names = true,
        }
    }
}

/// Parsers skip different things on the way to the first block, so there may be only one.
fn only_block(pem: &[u8]) -> Result<Vec<u8>> {
    let blocks = String::from_utf8_lossy(pem).matches("-----BEGIN").count();
    match parse_x509_pem(pem) {
        Ok((_, block)) if blocks == 1 => Ok(block.contents),
        _ => Err(Error::BadRequest("is not a single PEM block")),
    }
}

fn extensions<'a>(csr: &'a X509CertificationRequest<'a>) -> Vec<&'a X509Extension<'a>> {
    let mut extensions = Vec::new();
    for attribute in csr.certification_request_info.iter_attributes() {
        if let ParsedCriAttribute::ExtensionRequest(request) = attribute.parsed_attribute() {
            extensions.extend(&request.extensions);
        }
    }
    extensions
}

fn texts<'a>(values: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>) -> Result<Vec<String>> {
    values
        .map(|value| value.as_str().map(str::to_owned).map_err(|_| MALFORMED))
        .collect()
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
        .ok()
}
