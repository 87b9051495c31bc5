use super::{CLUSTER, after, assert_refused, assert_warned, spec};

/// The cluster with further fields and these subnets, each `name type more`, in no stated zone.
fn cluster(fields: &str, subnets: &[&str]) -> String {
    let line = |subnet: &&str| {
        let (name, rest) = subnet.split_once(' ').unwrap();
        format!(
            "  - {{name: {name}, type: {}}}\n",
            rest.replacen(' ', ", ", 1)
        )
    };
    let lines: String = subnets.iter().map(line).collect();
    let text = CLUSTER.replace("  - {name: front, type: Private, zone: z1}\n", &lines);
    after(&text, "spec:", &format!("  {fields}"))
}

fn ranges(text: &str) -> Vec<String> {
    let subnets = spec(text).subnets;
    subnets
        .iter()
        .map(|subnet| subnet.cidr.unwrap().to_string())
        .collect()
}

#[test]
fn subnets_get_the_ranges_that_kops_gives() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["a Public"], &["10.0.0.0/16"]),
        (
            &["a Private", "utility-a Utility"],
            &["10.0.128.0/17", "10.0.0.0/20"],
        ),
        (
            &[
                "b Private",
                "a Private",
                "utility-b Utility",
                "utility-a Utility",
            ],
            &[
                "10.0.128.0/18",
                "10.0.64.0/18",
                "10.0.8.0/21",
                "10.0.0.0/21",
            ],
        ),
        (
            &["a Public", "b Public cidr: 10.0.1.0/24"],
            &["10.0.128.0/17", "10.0.1.0/24"],
        ),
    ];
    for (subnets, expected) in cases {
        assert_eq!(ranges(&cluster("", subnets)), expected);
    }
}

#[test]
fn more_subnets_than_kops_can_place_stay_apart() {
    let subnets: Vec<String> = (0..20)
        .flat_map(|zone| {
            [
                format!("z{zone} Private"),
                format!("utility-z{zone} Utility"),
            ]
        })
        .collect();
    let spec = spec(&cluster(
        "",
        &Vec::from_iter(subnets.iter().map(String::as_str)),
    ));
    let mut ranges = Vec::from_iter(spec.subnets.iter().map(|subnet| subnet.cidr.unwrap()));
    ranges.sort();
    assert!(
        ranges
            .windows(2)
            .all(|pair| pair[0].broadcast() < pair[1].network())
    );
    assert!(ranges.iter().all(|range| spec.network_cidr.contains(range)));
}

#[test]
fn a_subnet_without_a_zone_is_in_the_one_of_its_name() {
    let text = cluster("", &["a Private", "utility-b Utility"]);
    let text = after(&text, "  role: Node", "  subnets: [utility-b]");
    assert_eq!(spec(&text).group("web").unwrap().zones, ["b"]);
    let text = after(&text, "  role: Node", "  zones: [c, d]");
    assert_eq!(spec(&text).group("web").unwrap().zones, ["c", "d"]);
}

#[test]
fn a_borrowed_network_has_the_range_of_its_subnets() {
    let shared = [
        "a Private id: x, cidr: 10.5.1.0/24",
        "b Private id: x, cidr: 10.5.1.0/24",
    ];
    for (subnets, expected) in [
        (&shared[..], "10.5.1.0/24"),
        (&[shared[0], "b Private cidr: 10.5.2.0/24"], "10.5.0.0/22"),
        (&[shared[0], "b Private id: y"], "0.0.0.0/0"),
    ] {
        let spec = spec(&cluster("networkID: n", subnets));
        assert_eq!(spec.network_cidr.to_string(), expected);
    }
}

#[test]
fn a_borrowed_subnet_keeps_its_resolvers() {
    let fields = "networkID: n\n  cloudConfig: {openstack: {router: {dnsServers: 192.0.2.1}}}";
    assert_warned(
        &cluster(fields, &["a Private id: x"]),
        &["dnsServers: has no effect"],
    );
}

#[test]
fn subnets_that_cannot_be_placed_are_refused() {
    let cases: [(&str, &[&str], &str); 7] = [
        ("", &["a Private id: x"], "spec.networkID: is required"),
        (
            "networkID: n",
            &["a Private"],
            "spec.networkCIDR: is required",
        ),
        (
            "networkID: n",
            &["a Private cidr: 100.96.0.0/24"],
            "overlaps the pod range",
        ),
        (
            "networkID: n",
            &["a Private cidr: 10.0.0.1/24"],
            "has host bits set",
        ),
        (
            "networkID: n\n  networkCIDR: 10.0.0.0/16",
            &["a Private id: x", "b Private"],
            "spec.subnets[1].cidr: is required, since the range of \"a\"",
        ),
        (
            "",
            &["a Public cidr: 10.0.0.0/16", "b Public"],
            "has no block left",
        ),
        (
            "",
            &["a Public cidr: 10.0.0.0/30"],
            "which needs 7 addresses",
        ),
    ];
    for (fields, subnets, part) in cases {
        assert_refused(&cluster(fields, subnets), &[part]);
    }
}
