//! Manifests, and the flags that write them. They are tried inside the simulator, since they name
//! hosts and buckets.

use serde_json::Value;

use super::page::Page;
use crate::hetzner_paper::project::Project;

/// The flags for a cluster that a page's examples can be laid over.
fn base(page: &Page, example: &str) -> &'static str {
    if page.path.contains("openstack") {
        "--cloud openstack --zones nova --image debian --control-plane-size m --node-size m"
    } else if page.path.contains("local") {
        "--cloud local"
    } else if example.contains("distribution: k3s") {
        "--cloud hetzner --zones fsn1 --kubernetes-version v1.34.3+k3s1"
    } else {
        "--cloud hetzner --zones fsn1"
    }
}

/// Mappings are merged key by key, and an item of a list with the one that has its name.
fn lay(part: &Value, base: &Value) -> Value {
    match (part, base) {
        (Value::Object(part), Value::Object(old)) => {
            let mut new = old.clone();
            for (key, value) in part {
                new.insert(key.clone(), lay(value, &base[key]));
            }
            Value::Object(new)
        }
        (Value::Array(part), Value::Array(old)) => {
            let items = part.iter().map(|item| {
                let namesake = old.iter().find(|it| it["name"] == item["name"]);
                lay(item, namesake.unwrap_or(&Value::Null))
            });
            items.collect()
        }
        _ => part.clone(),
    }
}

/// The whole manifests that an example is a part of.
fn complete(project: &mut Project, page: &Page, example: &str) -> String {
    if example.starts_with("apiVersion:") {
        return example.to_owned();
    }
    let flags = base(page, example);
    let drafting = format!("kedger create cluster demo.k8s.local {flags} --dry-run -o json");
    let mut documents = project.run(&drafting).json();
    lay_example(&mut documents, example);
    documents.to_string()
}

pub(super) fn lay_example(documents: &mut Value, example: &str) {
    for part in example.split("\n---\n") {
        let is_group = part.starts_with("# An InstanceGroup");
        let mut all = documents.as_array_mut().unwrap().iter_mut();
        let found = all.find(|it| match is_group {
            true => it["spec"]["role"] == "Node",
            false => it["kind"] == "Cluster",
        });
        let document = found.unwrap();
        *document = lay(&serde_saphyr::from_str::<Value>(part).unwrap(), document);
    }
}

#[test]
fn every_yaml_example_is_stored_under_strict() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let store = |project: &mut Project, page: &Page, example: &str| {
        let manifests = complete(project, page, example);
        project.operator.write("example.yaml", manifests);
        project.run("rm -rf store; kedger create -f example.yaml --strict --state store")
    };
    let mut count = 0;
    for page in Page::all() {
        for block in page.blocks.iter().filter(|it| it.language == "yaml") {
            let ran = store(&mut project, &page, &block.text);
            assert_eq!(ran.status, Some(0), "{}: {ran:?}", page.path);
            count += 1;
        }
    }
    assert!(count >= 12, "only {count} examples");

    let page = Page::read("docs/manifests.md");
    for wrong in [
        "spec: {unheard: 1}",
        "# An InstanceGroup\nspec: {unheard: 1}",
    ] {
        store(&mut project, &page, wrong).fails_saying(&["spec.unheard"]);
    }
    project.ends_with(&[]);
}

#[test]
fn every_example_of_create_cluster_gives_manifests() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let mut count = 0;
    for page in Page::all() {
        for line in page.blocks.iter().flat_map(|block| block.commands()) {
            let Some((_, rest)) = line.split_once("kedger create cluster ") else {
                continue;
            };
            // They go first, since the line may end in a comment.
            let ran = project.run(&format!("kedger create cluster --dry-run -o yaml {rest}\n"));
            assert_eq!(ran.status, Some(0), "{}: {line}\n{ran:?}", page.path);
            count += 1;
        }
    }
    assert!(count >= 6, "only {count} examples");
    project.ends_with(&[]);
}
