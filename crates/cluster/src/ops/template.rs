//! Lends Helm's template engine to a front end.

use kedger_engine::Failure;
use kedger_remote::helm::HelmError;

use crate::Charts;

impl Charts {
    /// What Helm renders from these templates, values and flags, or else the error that it prints.
    pub async fn evaluate(
        &self,
        templates: &[(String, String)],
        values: &str,
        flags: &[String],
    ) -> Result<Result<String, String>, Failure> {
        match self.helm().await?.evaluate(templates, values, flags).await {
            Ok(rendered) => Ok(Ok(rendered)),
            Err(HelmError::Failed(said)) => Ok(Err(said)),
            Err(error) => Err(Failure::permanent(error)),
        }
    }
}
