//! Runs Helm for its template engine alone.

use std::fs;

use super::{Helm, HelmError, output};

const CHART: &str = "{apiVersion: v2, name: chart, version: 0.0.0}";

impl Helm {
    /// Renders a chart that has these files in `templates`. `values` is YAML, and `flags` are Helm's
    /// own, such as `--set=a=b`. They may hold secrets, so they are not logged.
    ///
    /// A failure has all that Helm printed, since the cause comes after every enclosing template.
    pub async fn evaluate(
        &self,
        templates: &[(String, String)],
        values: &str,
        flags: &[String],
    ) -> Result<String, HelmError> {
        let chart = self.scratch()?;
        fs::write(chart.join("Chart.yaml"), CHART)?;
        fs::create_dir(chart.join("templates"))?;
        for (name, text) in templates {
            fs::write(chart.join("templates").join(name), text)?;
        }
        let mut command = self.command("template");
        command.args(["--values=-", "--enable-dns"]).args(flags);
        command.arg(chart);
        let output = output(command, values.as_bytes()).await?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(HelmError::Failed(text(&output.stderr))),
        }
    }
}
