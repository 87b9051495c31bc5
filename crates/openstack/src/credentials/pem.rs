//! The certificates and keys that options name.

use std::path::PathBuf;

use kedger_engine::Failure;
use pem::{EncodeConfig, LineEnding};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};

use super::options::Options;
use super::{ClientCertificate, Environment};

pub(super) fn cas(environment: &Environment, options: &Options) -> Result<Option<String>, Failure> {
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
        // Lines are joined without headers, since the parser takes all before a blank line for those.
        let lines = self.text.expose_secret().lines();
        let lines = lines.filter(|line| !line.contains(':'));
        let mut blocks = pem::parse_many(lines.collect::<String>()).unwrap_or_default();
        blocks.retain(|block| block.tag() == "CERTIFICATE");
        if blocks.is_empty() {
            return Err(self.lacks("certificate"));
        }
        let style = EncodeConfig::new().set_line_ending(LineEnding::LF);
        Ok(blocks
            .iter()
            .map(|block| pem::encode_config(block, style))
            .collect())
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
