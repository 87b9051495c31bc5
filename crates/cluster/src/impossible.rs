//! Changes that a built cluster cannot follow.

use kedger_engine::Failure;
use kedger_spec::{Document, Spec};

use crate::Error;
use crate::blueprint::cluster_settings;
use crate::record::{Record, changed};

/// Refuses each setting that is not what the cluster was built with, at its line in `manifest`.
pub(crate) fn refuse_impossible(
    spec: &Spec,
    record: &Record,
    manifest: Option<&Document>,
) -> Result<(), Error> {
    let paths = changed(&record.built_with, &cluster_settings(spec));
    let refusals = paths.iter().map(|&path| {
        let place = manifest.and_then(|manifest| manifest.place(path));
        let place = place.map(|place| format!("{place}: ")).unwrap_or_default();
        // Ranges that the manifest leaves out follow from the number of subnets.
        let help = match path.starts_with("spec.subnets") {
            true => "put it back, writing out any cidr that it had, or make a new cluster",
            false => "put it back, or make a new cluster",
        };
        Failure::permanent(format!(
            "{place}{path} cannot change once a cluster is built"
        ))
        .with("it was", &record.built_with[path])
        .help(help)
    });
    if paths.is_empty() {
        Ok(())
    } else {
        Err(Error::Failed(refusals.collect()))
    }
}

#[cfg(test)]
mod tests {
    use kedger_spec::{CloudRules, Networking, Source};

    use super::*;

    const CLUSTER: &str = "
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: a.test}
spec:
  cloudProvider: any
  networkCIDR: 10.0.0.0/16
  etcdClusters: [{name: main, etcdMembers: [{name: a, instanceGroup: cp}]}]
  subnets: [SUBNETS]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: cp, labels: {kops.k8s.io/cluster: a.test}}
spec: {role: Master, image: any, machineType: any}
";

    fn rules() -> CloudRules {
        CloudRules {
            networking: vec![Networking::Cilium],
            separate_subnets: true,
            ..CloudRules::basic("any")
        }
    }

    fn spec(subnets: &str) -> Spec {
        let source = Source {
            name: "c.yaml".into(),
            bytes: CLUSTER.replace("SUBNETS", subnets).into(),
        };
        let clusters =
            kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None).unwrap();
        kedger_spec::check(&clusters[0], &rules(), &rules().defaults)
            .unwrap()
            .spec
    }

    #[test]
    fn a_new_subnet_cannot_move_those_of_a_built_cluster() {
        let mut record = Record::new("id".to_owned(), "any", rules().defaults);
        record.built_with =
            cluster_settings(&spec("{name: b, type: Private}, {name: u, type: Utility}"));
        let moved =
            spec("{name: a, type: Private}, {name: b, type: Private}, {name: u, type: Utility}");
        let Err(Error::Failed(refusals)) = refuse_impossible(&moved, &record, None) else {
            panic!("the subnets moved");
        };
        assert!(refusals[0].to_string().contains("10.0.128.0/17"));
        let kept = spec(
            "{name: a, type: Private}, {name: b, type: Private, cidr: 10.0.128.0/17}, \
             {name: u, type: Utility, cidr: 10.0.0.0/20}",
        );
        assert!(refuse_impossible(&kept, &record, None).is_ok());
    }
}
