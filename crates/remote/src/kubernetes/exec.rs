use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use kube::{Api, Client};

use super::KubeError;
use crate::output::{Output, Tail};

pub(super) async fn exec(
    client: Client,
    namespace: &str,
    pod: &str,
    argv: &[&str],
) -> Result<Output, KubeError> {
    let pods = Api::<Pod>::namespaced(client, namespace);
    let mut process = pods
        .exec(pod, argv.to_vec(), &AttachParams::default())
        .await?;
    let cut_off = || KubeError::Exec("the stream ended without an exit status".to_owned());
    let (Some(stdout), Some(stderr), Some(status)) =
        (process.stdout(), process.stderr(), process.take_status())
    else {
        return Err(cut_off());
    };
    let (stdout, stderr, status) = tokio::join!(Tail::read(stdout), Tail::read(stderr), status);
    Ok(Output {
        status: exit_status(status.ok_or_else(cut_off)?)?,
        stdout: stdout.map_err(|_| cut_off())?.into_text(),
        stderr: stderr.map_err(|_| cut_off())?.into_text(),
    })
}

fn exit_status(status: Status) -> Result<u32, KubeError> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status
        .details
        .and_then(|details| details.causes)
        .unwrap_or_default();
    causes
        .into_iter()
        .find(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .and_then(|cause| cause.message?.parse().ok())
        .ok_or_else(|| KubeError::Exec(status.message.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_that_fails_is_told_from_one_that_never_ran() {
        let exit = |status| exit_status(serde_json::from_value(status).unwrap());
        assert_eq!(exit(json!({"status": "Success"})).unwrap(), 0);
        let causes = json!({"causes": [{"reason": "ExitCode", "message": "7"}]});
        assert_eq!(
            exit(json!({"status": "Failure", "details": causes})).unwrap(),
            7
        );
        let error = exit(json!({"status": "Failure", "message": "no such file"})).unwrap_err();
        assert!(error.to_string().ends_with("no such file"));
    }
}
