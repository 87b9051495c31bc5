//! The certificates and keys that options name.

use std::path::PathBuf;

use kedger_engine::Failure;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::{ExposeSecret, SecretString};

use super::options::Options;
use super::{ClientCertificate, Environment};

pub(super) fn authorities(
    environment: &Environment,
    options: &Options,
) -> Result<Option<String>, Failure> {
    let file = read(environment, options, "cacert")?;
    file.map(|file| file.certificates()).transpose()
}

/// Without a file of its own, the key is in the certificate's.
pub(super) fn client_certificate(
    environment: &Environment,
    options: &Options,
) -> Result<Option<ClientCertificate>, Failure> {
    let Some(chain) = read(environment, options, "cert")? else {
        return Ok(None);
    };
    let key = read(environment, options, "key")?;
    Ok(Some(ClientCertificate {
        chain_pem: chain.certificates()?,
        key_pem: key.as_ref().unwrap_or(&chain).key()?,
    }))
}

/// A file that an option names.
struct PemFile<'a> {
    options: &'a Options,
    option: &'a str,
    path: PathBuf,
    text: SecretString,
}

fn read<'a>(
    environment: &Environment,
    options: &'a Options,
    option: &'a str,
) -> Result<Option<PemFile<'a>>, Failure> {
    let Some(written) = options.text(option)? else {
        return Ok(None);
    };
    if written.contains("-----BEGIN") {
        let failure = options.fault(option, "holds PEM, where a file's name belongs");
        return Err(failure.help("save the PEM in a file, and give its path"));
    }
    let path = environment.path(&written);
    let bytes = std::fs::read(&path).map_err(|error| {
        let cause = format!("names {}, which cannot be read: {error}", path.display());
        options.fault(option, &cause)
    })?;
    let text = String::from_utf8_lossy(&bytes).replace(['\u{feff}', '\r'], "");
    Ok(Some(PemFile {
        options,
        option,
        path,
        text: text.into(),
    }))
}

impl PemFile<'_> {
    /// Nothing else of the file, which may hold a key too, is passed on.
    fn certificates(&self) -> Result<String, Failure> {
        const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
        const END: &str = "-----END CERTIFICATE-----";
        let sections = self.text.expose_secret().split(BEGIN).skip(1);
        let bodies = sections.filter_map(|section| Some(section.split_once(END)?.0));
        let pem: String = bodies.flat_map(|body| [BEGIN, body, END, "\n"]).collect();
        let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        if parsed.is_ok_and(|certificates| !certificates.is_empty()) {
            return Ok(pem);
        }
        Err(self.lacks("certificate"))
    }

    fn key(&self) -> Result<SecretString, Failure> {
        match PrivateKeyDer::from_pem_slice(self.text.expose_secret().as_bytes()) {
            Ok(_) => Ok(self.text.clone()),
            Err(_) => Err(self.lacks("unencrypted private key")),
        }
    }

    fn lacks(&self, what: &str) -> Failure {
        let cause = format!("names {}, which has no {what} in PEM", self.path.display());
        self.options.fault(self.option, &cause)
    }
}
