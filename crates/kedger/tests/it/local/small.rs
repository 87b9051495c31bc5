//! Small clusters, for what one cluster cannot show.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::site::Site;
use crate::operator::{Operator, Ran};
use crate::support::{eventually, machines, shared};
use crate::{diagnosis, workload};

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_manifest_for_hetzner_comes_up_beside_an_older_cluster_whose_worker_is_late() {
    let Some(manifest) = shared("cases/1-hetzner/cluster.yaml") else {
        return;
    };
    let Some(_turn) = machines() else { return };
    let operator = Operator::new();

    // Its name is a prefix of the other's, and its addresses are the same.
    let late = "test.example";
    let flags = "--cloud local --kubernetes-version 1.29.4 --network-cidr 10.10.0.0/16 --set spec.joinWindow=1m --dry-run -o yaml";
    let text = operator
        .kedger(&format!("create cluster {late} {flags}"))
        .succeeds();
    let marked = text.replace("    kops.k8s.io/instancegroup: nodes-local\n", "    example.org/team: a\n    node-role.kubernetes.io/batch: ''\n  taints:\n  - example.org/team=a:NoSchedule\n");
    operator.write("late.yaml", marked);
    operator.kedger("create -f late.yaml").succeeds();
    // As under sudo, where the caller has a login ID.
    let script = format!(
        "echo 1000 >/proc/self/loginuid; exec kedger update cluster {late} --yes --phase infrastructure"
    );
    Ran::of(operator.command("sh").args(["-c", &script])).succeeds();

    let name = "test.example.k8s.local";
    let text = fs::read_to_string(manifest).unwrap();
    operator.write(
        "cluster.yaml",
        text.replace("hetzner", "local")
            .replace("1.26.7", "1.34.3")
            .replace("calico", "kubenet"),
    );
    operator.kedger("create -f cluster.yaml").succeeds();
    operator
        .kedger(&format!(
            "update cluster --name {name} --yes --admin --timeout 8m"
        ))
        .succeeds();
    assert_eq!(
        operator
            .kubectl("get nodes")
            .succeeds()
            .matches(" Ready ")
            .count(),
        2
    );

    let site = Site::of(&operator, late);
    let worker = &site.machines[1];
    eventually("the join window close", || {
        site.run(worker, "/usr/local/lib/kedger/credential expired")
            .result()
    });
    operator
        .kedger(&format!("update cluster {late} --yes --admin --timeout 8m"))
        .succeeds();
    let node = operator
        .kubectl(&format!("get node {worker} -o json"))
        .json();
    let labels = &node["metadata"]["labels"];
    assert_eq!(
        [
            &labels["example.org/team"],
            &labels["node-role.kubernetes.io/batch"],
            &labels["kops.k8s.io/instancegroup"]
        ],
        ["a", "", "nodes-local"]
    );
    assert_eq!(
        node["spec"]["taints"],
        json!([{ "key": "example.org/team", "value": "a", "effect": "NoSchedule" }])
    );
    let anonymous = "for path in readyz version; do curl -sk -o /dev/null -w '%{http_code} ' https://127.0.0.1/$path; done";
    assert_eq!(
        site.run(&site.machines[0], anonymous).succeeds(),
        "200 403 "
    );
    assert_eq!(
        operator
            .kedger(&format!("update cluster {late} -o json"))
            .json()["changes"],
        json!([])
    );

    operator
        .kedger(&format!("delete cluster {late} --yes"))
        .succeeds();
    assert_eq!(site.traces(), [""; 0]);
    operator
        .kedger(&format!("validate cluster {name} --wait 2m"))
        .succeeds();
    operator
        .kubectl(&format!("--context {name} get nodes"))
        .succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_lone_control_plane_that_was_interrupted_comes_up_runs_a_loaded_image_and_takes_a_worker() {
    let Some(_turn) = machines() else { return };
    let (operator, name) = (Operator::new(), "lone.k8s.local");
    let mut creating = operator.kedger_command(&format!(
        "create cluster {name} --cloud local --node-count 0 --yes"
    ));
    let mut creating = creating.stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(creating.stderr.take().unwrap());
    assert!(
        (&mut progress)
            .lines()
            .any(|line| line.unwrap().contains("created  machine"))
    );
    operator
        .kedger(&format!("delete cluster {name} --yes"))
        .fails_saying(&["update cluster", &creating.id().to_string()]);
    kill_process(Pid::from_child(&creating), Signal::INT).unwrap();
    let mut rest = String::new();
    progress.read_to_string(&mut rest).unwrap();
    assert_eq!(creating.wait().unwrap().code(), Some(130), "{rest}");
    assert!(!rest.contains('\x1b'), "a pipe gets plain lines");
    let advice = rest
        .lines()
        .last()
        .unwrap()
        .trim()
        .strip_prefix("kedger ")
        .unwrap();
    operator.kedger(advice).succeeds();

    operator.write("junk.tar", "not an archive");
    operator
        .kedger("load image junk.tar")
        .fails_saying(&["cannot import"]);
    docker_archive(&operator, name, "example.org/web:1");
    assert_eq!(
        operator.kedger("load image web.tar.gz").succeeds(),
        "Loaded example.org/web:1\n"
    );
    workload::deploy(&operator, "example.org/web:1", 1);
    workload::works(&operator);

    let group = json!({
        "apiVersion": "kops.k8s.io/v1alpha2", "kind": "InstanceGroup",
        "metadata": { "name": "more", "labels": { "kops.k8s.io/cluster": name } },
        "spec": { "role": "Node", "minSize": 1, "maxSize": 1, "subnets": ["local"] },
    });
    operator.write("more.json", group.to_string());
    operator.kedger("create -f more.json").succeeds();
    operator
        .kedger("update cluster --yes --timeout 8m")
        .succeeds();
    // Kubernetes takes its own taint off a node some moments after that is Ready.
    eventually("only the control plane's taint", || {
        let taints = operator
            .kubectl("get nodes -o jsonpath={.items[*].spec.taints[*].key}")
            .succeeds();
        (taints == "node-role.kubernetes.io/control-plane")
            .then_some(())
            .ok_or(taints)
    });
}

/// Writes `web.tar.gz`: the BusyBox of the cluster's release, as `docker save | gzip` would.
fn docker_archive(operator: &Operator, cluster: &str, tag: &str) {
    let archive = kedger_mirror::cache_folder()
        .unwrap()
        .join(probe_archive(&operator.record(cluster, "cluster")));
    Ran::of(operator.command("tar").arg("-xf").arg(archive)).succeeds();
    let read = |path: &str| {
        serde_json::from_slice::<Value>(&fs::read(operator.path(path)).unwrap()).unwrap()
    };
    let blob = |descriptor: &Value| {
        format!(
            "blobs/{}",
            descriptor["digest"].as_str().unwrap().replace(':', "/")
        )
    };
    let manifest = read(&blob(&read("index.json")["manifests"][0]));
    let layers: Vec<_> = manifest["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(blob)
        .collect();
    operator.write(
        "manifest.json",
        json!([{ "Config": blob(&manifest["config"]), "RepoTags": [tag], "Layers": layers }])
            .to_string(),
    );
    Ran::of(
        operator
            .command("tar")
            .args(["-czf", "web.tar.gz", "manifest.json", "blobs"]),
    )
    .succeeds();
}

fn probe_archive(record: &Value) -> &str {
    let release = record["releases"]
        .as_object()
        .unwrap()
        .values()
        .next()
        .unwrap();
    release["images"]["probe"]["archive"]["path"]
        .as_str()
        .unwrap()
}

#[test]
fn a_machine_that_cannot_be_set_up_says_why_and_gets_over_ssh_what_it_is_refused() {
    let Some(_turn) = machines() else { return };
    let (operator, name) = (Operator::new(), "unwell.k8s.local");
    let mirror = operator.path("mirror");
    Ran::of(
        operator
            .command("cp")
            .arg("-rs")
            .arg(kedger_mirror::cache_folder().unwrap())
            .arg(&mirror),
    )
    .succeeds();
    let with_mirror = |arguments: &str| {
        Ran::of(
            operator
                .kedger_command(arguments)
                .env("KEDGER_MIRROR", &mirror),
        )
    };
    let images = Ran::of(operator.command("find").args([
        "mirror",
        "-name",
        "probe-image.tar",
        "-o",
        "-path",
        "*busybox*.tar",
    ]))
    .succeeds();
    let corrupt = |image: &str| {
        let sound = fs::read_link(operator.path(image)).unwrap();
        let size = fs::metadata(&sound).unwrap().len();
        fs::remove_file(operator.path(image)).unwrap();
        let file = fs::File::create(operator.path(image)).unwrap();
        file.set_len(size).unwrap();
        (operator.path(image), sound)
    };
    let corrupted: Vec<_> = images.lines().map(corrupt).collect();
    let update = format!("update cluster {name} --yes --timeout 4m");
    with_mirror(&format!(
        "create cluster {name} --cloud local --node-count 0 --yes"
    ))
    .fails_saying(&["has a wrong archive of the image", "SHA-256"]);
    assert!(operator.record(name, "cluster")["home"].is_null());

    // The mirror goes bad once kedger has checked it, and the machine asks it again.
    for (image, sound) in corrupted {
        fs::remove_file(&image).unwrap();
        std::os::unix::fs::symlink(sound, image).unwrap();
    }
    with_mirror(&format!("{update} --phase infrastructure")).succeeds();
    let site = Site::of(&operator, name);
    let machine = &site.machines[0];
    eventually("the set-up wait for its secrets", || {
        (site.run(machine, "grep -w secrets /var/lib/kedger/stages")).result()
    });
    images.lines().map(corrupt).for_each(drop);
    let forget = "systemctl stop kedger-setup; rm /run/kedger/placed/*
        ctr -n k8s.io images rm $(awk '/probe|busybox/ { print $2 }' /etc/kedger/images)";
    site.run(machine, forget).succeeds();
    with_mirror(&update).fails_saying(&[
        "control-plane-local-",
        "did not join",
        "is not the expected file",
        "stage     download (4 of 11)",
        "SHA-256",
        "download-corrupt",
        "this computer cannot get the file either",
    ]);

    let has_stopped = || {
        eventually("the set-up stop", || {
            site.run(machine, "systemctl is-failed kedger-setup")
                .result()
        })
    };
    has_stopped();
    site.run(
        machine,
        "sed -Ei '/probe/s,(http://[^/]*/),\\1absent/,' /etc/kedger/images",
    )
    .succeeds();
    with_mirror(&update).fails_saying(&["was refused", "/absent/", "-> 404"]);
    diagnosis::finds(&operator, name, &["download-refused"]);

    for (fault, cause) in [
        (
            "mkdir /tmp/cgroup; echo cpu cpuset pids >/tmp/cgroup/cgroup.controllers; mount --bind /tmp/cgroup /sys/fs/cgroup",
            "it lacks the memory cgroup controller",
        ),
        (
            "printf '#!/bin/sh\\n[ $1 = -r ] && echo 4.9.0-3 || /bin/uname $1' >/tmp/uname; chmod +x /tmp/uname; mount --bind /tmp /usr/local/sbin",
            "its kernel is older than 4.19",
        ),
    ] {
        let ran = site.run(
            machine,
            &format!(
                "unshare --mount sh -ec {}",
                shlex::try_quote(&format!("{fault}; /usr/local/lib/kedger/stages/image")).unwrap()
            ),
        );
        assert!(
            ran.status == Some(99) && ran.stderr.contains(cause),
            "{ran:?}"
        );
    }
    has_stopped();
    site.run(machine, "mv /run/systemd/system /run/systemd/hidden")
        .succeeds();
    operator
        .kedger(&update)
        .fails_saying(&["its image does not run systemd"]);
    site.run(machine, "mv /run/systemd/hidden /run/systemd/system")
        .succeeds();

    // The machine still asks in vain, and this computer now has a sound mirror.
    let repaired = operator.kedger(&update);
    assert!(
        repaired.stderr.contains("gets its downloads over SSH"),
        "{repaired:?}"
    );
    repaired.succeeds();

    operator
        .kedger(&format!("delete cluster {name} --yes"))
        .succeeds();
    assert_eq!(site.traces(), [""; 0]);
}
