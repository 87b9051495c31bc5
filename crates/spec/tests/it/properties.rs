//! Seeded properties of `--set` and of subnets' ranges, and the parsers under random text.

use ipnet::Ipv4Net;
use kedger_spec::fields::{Shape, table};
use kedger_spec::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{CLUSTER, checked, manifests, rules, seeded, source, with};

/// Pieces that mean something to one parser or another.
fn noise() -> impl Strategy<Value = String> {
    let pieces = "a|Z|0|9|1e9|.|..|/|-|+|=|:|,|*|[|]|[*]|[0]|\"|'|\\| |\n|\0|%|$(|@|h|ms|é|🦀|spec.|ssh-rsa |AAAA";
    let pieces: Vec<_> = pieces.split('|').collect();
    prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|all| all.concat())
}

/// The paths of a cluster's fields that kedger applies, with the first item of each list.
fn paths() -> impl Strategy<Value = (String, Shape)> {
    let applied = table(Kind::Cluster)
        .iter()
        .filter(|(_, it)| it.support.is_applied());
    let paths = applied.map(|(path, it)| (path.replace("[]", "[0]"), it.shape));
    prop::sample::select(Vec::from_iter(paths))
}

fn at<'v>(document: &'v Document, path: &str) -> Option<&'v Value> {
    let pointer = path.replace("[0]", ".0").replace('.', "/");
    document.value().pointer(&format!("/spec/{pointer}"))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_set_is_there_in_its_shape_and_goes_when_unset(
        (path, shape) in paths(),
        word in "[a-z][a-z$'% ]{0,8}x",
        shouted: bool,
    ) {
        let mut cluster = manifests(CLUSTER).cluster;
        let typed = if shouted { path.to_uppercase() } else { path.clone() };
        let (value, expected) = match shape {
            Shape::Texts => (format!("{word},b"), json!([word, "b"])),
            Shape::Map => (format!("a.b/c={word}"), json!({ "a.b/c": word })),
            _ => (word.clone(), json!(word)),
        };
        cluster.unset(&format!("spec.{path}")).unwrap();
        cluster.set(&format!("cluster.spec.{typed}={value}"), "--set").unwrap();
        prop_assert_eq!(at(&cluster, &path), Some(&expected));
        let again = read(&[source(cluster.to_yaml())]).unwrap();
        prop_assert_eq!(&again[0], &cluster);
        prop_assert_eq!(cluster.unset(&format!("spec.{typed}")), Ok(true));
        prop_assert_eq!(at(&cluster, &path), None);
    }

    #[test]
    fn subnets_get_ranges_inside_the_network_and_apart(
        zones in 1..7_usize,
        private: bool,
        prefix in 8..=18_u8,
    ) {
        let network = Ipv4Net::new([10, 0, 0, 0].into(), prefix).unwrap();
        let options = Options {
            name: "a.example".into(),
            zones: (0..zones).map(|zone| format!("z{zone}")).collect(),
            topology: private.then(|| "private".into()),
            network_cidr: Some(network.to_string()),
            ..Options::default()
        };
        let rules = CloudRules { separate_subnets: true, ..rules() };
        let manifests = new_cluster(&options, &rules).unwrap();
        let subnets = check(&manifests, &rules, &rules.defaults).unwrap().spec.subnets;
        prop_assert_eq!(subnets.len(), zones << u8::from(private));
        let ranges: Vec<_> = subnets.iter().map(|subnet| subnet.cidr.unwrap()).collect();
        for range in &ranges {
            let touching = ranges.iter().filter(|it| it.contains(range) || range.contains(*it));
            prop_assert!(network.contains(range) && touching.count() == 1, "{ranges:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn any_value_of_any_field_is_taken_or_refused_at_a_place((path, _) in paths(), text in noise()) {
        let mut manifests = manifests(CLUSTER);
        if manifests.cluster.set(&format!("spec.{path}={text}"), "--set").is_ok()
            && let Err(problems) = check(&manifests, &rules(), &rules().defaults)
        {
            prop_assert!(problems.0.iter().all(|problem| problem.place.is_some()));
            prop_assert!(!problems.to_string().contains('\0'));
        }
    }

    #[test]
    fn any_path_leaves_a_manifest_that_reads_back(path in noise(), text in noise()) {
        let mut cluster = manifests(CLUSTER).cluster;
        _ = cluster.set(&format!("spec.{path}={text}"), "--set");
        _ = cluster.set(&format!("spec.cloudLabels.{path}={text}"), "--set");
        _ = cluster.unset(&format!("spec.subnets{path}"));
        prop_assert_eq!(read(&[source(cluster.to_yaml())]), Ok(vec![cluster]));
    }

    #[test]
    fn what_a_parser_takes_is_harmless(text in noise()) {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert_eq!(parse_duration(&format!("{}ns", duration.as_nanos())), Ok(duration));
        }
        prop_assert!(manifests(CLUSTER).draft_ssh_key(&source(text.clone())).is_err());
        let text = json!(text);
        for (key, holder) in [("packages", json!([text])), ("fileAssets", json!([{ "path": text }]))] {
            let Ok(found) = checked(&with(&format!("{key}: {holder}"))) else { continue };
            let customization = &found.spec.groups[0].customization;
            let is_word = |name: &String| !name.contains([' ', '\n', '$', '"', '*', '[']);
            prop_assert!(customization.packages.iter().all(is_word));
            let escapes = |path: &String| path.contains("/../") || path.contains('\n');
            prop_assert!(!customization.files.keys().any(escapes));
        }
    }
}
