use std::sync::{Arc, OnceLock};

use russh::client::Handler;
use russh::keys::{Algorithm, PublicKey, PublicKeyOrCertificate};

use super::SshError;

/// The pin that matched, or else what the host offered.
type Verdict = Result<String, String>;

/// Accepts a host only if it holds one of the pinned keys.
pub(super) struct Pins {
    keys: Vec<(PublicKey, String)>,
    verdict: Arc<OnceLock<Verdict>>,
}

impl Pins {
    pub fn new(host_keys: &[String]) -> Result<Self, SshError> {
        let parse = |spelling: &String| match PublicKey::from_openssh(spelling.trim()) {
            Ok(key) if key.algorithm() == Algorithm::Ed25519 => Ok((key, spelling.clone())),
            _ => Err(SshError::Invalid(
                "a pinned host key is not an Ed25519 public key",
            )),
        };
        Ok(Self {
            keys: host_keys.iter().map(parse).collect::<Result<_, _>>()?,
            verdict: Arc::default(),
        })
    }

    /// Set once the host has shown its key.
    pub fn verdict(&self) -> Arc<OnceLock<Verdict>> {
        Arc::clone(&self.verdict)
    }

    fn judge(&self, offered: &PublicKeyOrCertificate) -> Verdict {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else {
            return Err("a certificate".to_owned());
        };
        match self
            .keys
            .iter()
            .find(|(pin, _)| pin.key_data() == key.key_data())
        {
            Some((_, spelling)) => Ok(spelling.clone()),
            None => Err(key
                .to_openssh()
                .unwrap_or_else(|_| key.algorithm().to_string())),
        }
    }
}

impl Handler for Pins {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        let verdict = self.judge(offered);
        let accepted = verdict.is_ok();
        self.verdict.get_or_init(|| verdict);
        Ok(accepted)
    }
}
