//! `kedger update cluster --target terraform`

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use kedger_cluster::{Error, Kedger};
use kedger_engine::Failure;
use kedger_state::terraform::PROVIDER_SOURCE;

use crate::context::Context;
use crate::output::print;

const CONFIGURATION: (&str, &str) = ("kubernetes.tf", include_str!("kubernetes.tf.in"));
const IMPORTS: (&str, &str) = ("import.tf", include_str!("import.tf.in"));
const MANIFESTS: &str = "manifests";
/// The header of both generated files.
const MARK: &str = "# Written by kedger";

/// Writes a configuration that holds the stored manifests. It asks no cloud and stores nothing.
pub async fn write(
    context: &Context,
    kedger: &Kedger,
    name: &str,
    out: &Path,
) -> Result<(), Error> {
    kedger.groups(name).await?;
    let store = kedger.store.cluster(name)?;
    let (files, summary) = (
        store.manifests().await?.files(),
        kedger.summary(name).await?,
    );
    let is_handed_over = summary.is_built && !kedger.store.capabilities().saves_at_end;
    let values = [
        ("@source@", hcl::to_value(PROVIDER_SOURCE)),
        ("@name@", hcl::to_value(name)),
        ("@cloud@", hcl::to_value(&summary.cloud)),
        ("@files@", hcl::to_value(Vec::from_iter(files.keys()))),
        ("@address@", hcl::to_value(store.address())),
    ];
    let mut templates = vec![CONFIGURATION];
    templates.extend(is_handed_over.then_some(IMPORTS));
    for (file, _) in &templates {
        refuse_anothers(&out.join(file))?;
    }
    for (file, text) in &files {
        put(&out.join(MANIFESTS).join(file), text)?;
    }
    for (file, template) in templates {
        put(&out.join(file), &fill(template, &values)?)?;
    }
    print(&format!("Wrote {}\n", out.join(CONFIGURATION.0).display()))?;
    let then = match is_handed_over {
        true => format!(
            "That takes the running cluster over. Then delete import.tf, and remove the old state with\n  {}",
            context.suggest("delete cluster", name, "--unregister --yes")
        ),
        false => "Commands then find the cluster with --state terraform.tfstate.".to_owned(),
    };
    context.console.say(format!(
        "\nIn that folder, run\n  terraform-provider-kedger install\n  terraform init\n  terraform apply\n{then}"
    ));
    Ok(())
}

/// The address is substituted last, since only it may contain text that looks like a placeholder.
fn fill(template: &str, values: &[(&str, hcl::Result<hcl::Value>)]) -> Result<String, Failure> {
    values
        .iter()
        .try_fold(template.to_owned(), |text, (hole, value)| {
            let value = value.as_ref().map_err(Failure::permanent)?;
            // An `hcl::Value` that looks like a template would be written unescaped.
            let value = hcl::Expression::from(value.clone());
            let value = hcl::format::to_string(&value).map_err(Failure::permanent)?;
            Ok(text.replace(hole, &value.replace('\n', "\n  ")))
        })
}

fn refuse_anothers(path: &Path) -> Result<(), Failure> {
    match fs::read(path) {
        Ok(bytes) if !bytes.starts_with(MARK.as_bytes()) => {
            let message = format!("{} exists, and kedger did not write it", path.display());
            Err(Failure::permanent(message).help("move it away, or name another folder with --out"))
        }
        _ => Ok(()),
    }
}

/// Only its owner can read it, since a manifest may hold a registry's password.
fn put(path: &Path, text: &str) -> Result<(), Failure> {
    let writing = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    writing()
        .map_err(|cause| Failure::permanent(format!("cannot write {}: {cause}", path.display())))
}

#[cfg(test)]
mod tests {
    use hcl::eval::{Context, Evaluate};

    #[test]
    fn a_value_stays_text() {
        let hostile = "a \"b\" ${c} %{ if d } \\ $(e)\nf";
        let text = super::fill("id = @x@\n", &[("@x@", hcl::to_value(hostile))]).unwrap();
        let body = hcl::parse(&text)
            .unwrap()
            .evaluate(&Context::new())
            .unwrap();
        assert_eq!(body.attributes().next().unwrap().expr, hostile.into());
    }
}
