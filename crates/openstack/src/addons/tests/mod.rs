use kedger_spec::Source;

use super::*;

const PASSWORD: &str = " a\"b\\c;d#e\nf\tgé$(h)\\";
const OWN: Login<'_> = Login::Own {
    user_id: "u1",
    name: "demo",
    secret: "hush",
};

struct Fixture {
    spec: Spec,
    settings: Settings,
    credentials: Credentials,
}

impl Fixture {
    /// A cluster with every setting that `cloud.conf` has, and an operator with this secret.
    fn new(secret: (&str, &str)) -> Self {
        let source = Source {
            name: "cluster.yaml".into(),
            bytes: include_str!("cluster.yaml").into(),
        };
        let manifests =
            kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None).unwrap();
        let rules = crate::rules();
        let spec = kedger_spec::check(&manifests[0], &rules, &rules.defaults)
            .unwrap()
            .spec;
        let variables = [
            ("OS_AUTH_URL", "https://keystone.example"),
            ("OS_USERNAME", "ada"),
            ("OS_USER_DOMAIN_NAME", "Staff"),
            ("OS_PROJECT_NAME", "lab"),
            secret,
        ];
        let variables = variables.map(|(name, value)| (name.into(), value.into()));
        Self {
            settings: Settings::of(&spec).unwrap(),
            spec,
            credentials: Credentials {
                ca_pem: Some("a CA".to_owned()),
                ..Credentials::from_variables(variables).unwrap()
            },
        }
    }

    fn usual() -> Self {
        Self::new(("OS_PASSWORD", PASSWORD))
    }

    fn addons<'a>(&'a self, change: impl FnOnce(&mut Account<'a>)) -> Result<Vec<Addon>, Failure> {
        let mut account = Account {
            cluster_id: "c1",
            credentials: &self.credentials,
            private_roots: None,
            region: Some("north"),
            login: Login::Operators,
            client_certificate: self.credentials.client_certificate.as_ref(),
            settings: &self.settings,
            has_balancers: true,
            balancer_provider: Some("amphora"),
            shares_network: false,
            floating_network_id: Some("n1"),
            floating_subnet_id: None,
            zones_differ: false,
        };
        change(&mut account);
        account.addons(&self.spec)
    }
}

fn file(addon: &Addon, name: &str) -> String {
    let encoded = addon.objects[0]["data"][name].as_str().unwrap();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}

fn values(addon: &Addon) -> &Value {
    &addon.chart.as_ref().unwrap().values
}

#[test]
fn every_setting_any_password_and_the_ca_reach_both() {
    let addons = Fixture::usual().addons(|_| {}).unwrap();
    assert_eq!(addons.len(), 2);
    for addon in &addons {
        assert_eq!(file(addon, "cloud.conf"), include_str!("cloud.conf"));
        assert_eq!(file(addon, "ca.crt"), "a CA");
    }
}

#[test]
fn with_a_credential_of_its_own_a_cluster_gets_nothing_of_the_operators_login() {
    let addons = Fixture::usual()
        .addons(|account| account.login = OWN)
        .unwrap();
    let text = file(&addons[0], "cloud.conf");
    assert!(text.contains("application-credential-secret = \"hush\"\n"));
    assert!(
        ["password", "username", "tenant"]
            .iter()
            .all(|key| !text.contains(key))
    );
    assert!(
        addons
            .iter()
            .all(|addon| !values(addon).to_string().contains("hush"))
    );
}

#[test]
fn a_login_that_would_not_last_or_cannot_be_written_is_refused() {
    for (secret, cause) in [
        (("OS_TOKEN", "hush"), "a token expires"),
        (("OS_PASSWORD", "hush\rhush"), "carriage return"),
    ] {
        let fixture = Fixture::new(secret);
        let text = fixture.addons(|_| {}).unwrap_err().to_string();
        assert!(text.contains(cause) && !text.contains("hush"), "{text}");
        assert!(fixture.addons(|account| account.login = OWN).is_ok());
    }
}

#[test]
fn the_values_of_both_change_when_the_secret_does_and_only_then() {
    let mut fixture = Fixture::usual();
    let before = fixture.addons(|_| {}).unwrap();
    assert_eq!(before, fixture.addons(|_| {}).unwrap());
    fixture.credentials.ca_pem = Some("another CA".to_owned());
    let after = fixture.addons(|_| {}).unwrap();
    assert!(
        before
            .iter()
            .zip(&after)
            .all(|(old, new)| values(old) != values(new))
    );
}

#[test]
fn the_controller_asks_for_only_what_the_cloud_has() {
    let fixture = Fixture::usual();
    let without = fixture
        .addons(|account| account.has_balancers = false)
        .unwrap();
    assert!(file(&without[0], "cloud.conf").contains("[LoadBalancer]\nenabled = \"false\"\n["));
    assert_eq!(
        values(&without[0])["enabledControllers"],
        json!(["cloud-node", "cloud-node-lifecycle"])
    );
    let ovn = fixture
        .addons(|account| account.balancer_provider = Some("ovn"))
        .unwrap();
    assert!(file(&ovn[0], "cloud.conf").contains("lb-method = \"SOURCE_IP_PORT\""));
}

#[test]
fn the_controller_opens_node_ports_where_no_fixed_rule_can() {
    let mut fixture = Fixture::usual();
    for (provider, shares_network, stated, expected) in [
        ("amphora", false, None, None),
        ("amphora", true, None, Some("\"true\"")),
        ("ovn", false, None, Some("\"true\"")),
        ("ovn", true, Some(false), Some("\"false\"")),
    ] {
        let balancer = fixture.settings.balancer.as_mut().unwrap();
        balancer.manage_security_groups = stated;
        let addons = fixture.addons(|account| {
            account.balancer_provider = Some(provider);
            account.shares_network = shares_network;
        });
        let text = file(&addons.unwrap()[0], "cloud.conf");
        let mut lines = text.lines();
        let value = lines.find_map(|line| line.strip_prefix("manage-security-groups = "));
        assert_eq!(value, expected, "{provider}, {shares_network}");
    }
}

#[test]
fn a_private_ca_from_the_systems_store_reaches_both() {
    let mut fixture = Fixture::usual();
    fixture.credentials.ca_pem = None;
    let public = fixture.addons(|_| {}).unwrap();
    assert!(!file(&public[0], "cloud.conf").contains("ca-file"));
    let private = fixture.addons(|account| account.private_roots = Some("a root"));
    for addon in private.unwrap() {
        assert_eq!(file(&addon, "ca.crt"), "a root");
        assert!(file(&addon, "cloud.conf").contains("ca-file = \"/etc/config/ca.crt\""));
    }
}

#[test]
fn where_zones_differ_volumes_are_not_tied_to_their_nodes_zone() {
    let mut fixture = Fixture::usual();
    let switch = "/csi/plugin/extraArgs";
    for minor in [31, 34] {
        fixture.spec.kubernetes_version.minor = minor;
        for differ in [false, true] {
            let addons = fixture
                .addons(|account| account.zones_differ = differ)
                .unwrap();
            assert_eq!(values(&addons[1]).pointer(switch).is_some(), differ);
            assert!(
                file(&addons[1], "cloud.conf")
                    .contains(&format!("ignore-volume-az = \"{differ}\""))
            );
        }
    }
}

#[test]
fn both_select_control_planes_as_the_distribution_labels_them_and_tolerate_their_taints() {
    let mut fixture = Fixture::usual();
    fixture.spec.distribution = kedger_spec::Distro::Rke2;
    let addons = fixture.addons(|_| {}).unwrap();
    let driver = &values(&addons[1])["csi"]["plugin"]["controllerPlugin"];
    for pod in [values(&addons[0]), driver] {
        assert_eq!(
            pod["nodeSelector"]["node-role.kubernetes.io/control-plane"],
            "true"
        );
        let tolerations = pod["tolerations"].as_array().unwrap();
        for key in ["node-role.kubernetes.io/control-plane", "dedicated"] {
            assert!(tolerations.iter().any(|one| one["key"] == key), "{key}");
        }
    }
}

#[test]
fn there_is_a_default_class_unless_it_is_declined() {
    let mut fixture = Fixture::usual();
    for (setting, classes) in [(Some(false), 0), (None, 1)] {
        fixture.settings.block_storage.create_storage_class = setting;
        let objects = &fixture.addons(|_| {}).unwrap()[1].objects;
        assert_eq!(
            objects
                .iter()
                .filter(|one| one["kind"] == "StorageClass")
                .count(),
            classes
        );
    }
}

#[test]
fn both_have_an_example() {
    let examples = examples(&Fixture::usual().spec);
    let names = Vec::from_iter(examples.iter().map(|example| &example.addon.name));
    assert_eq!(
        names,
        [
            "openstack-cloud-controller-manager",
            "openstack-cinder-csi",
            "openstack-cinder-csi"
        ]
    );
    assert!(
        values(&examples[2].addon)
            .pointer("/csi/plugin/image")
            .is_none()
    );
}

#[test]
fn a_login_that_is_read_back_is_written_again_as_it_was() {
    let (fixture, colleague) = (Fixture::usual(), Fixture::new(("OS_PASSWORD", "another")));
    for login in [Login::Operators, OWN] {
        let before = fixture.addons(|account| account.login = login).unwrap();
        let secret = [(
            "cloud.conf".to_owned(),
            file(&before[0], "cloud.conf").into(),
        )];
        let (method, scope) = held_login(&secret.into()).unwrap();
        let given = Login::Given(&method, scope.as_ref());
        let after = colleague.addons(|account| account.login = given).unwrap();
        assert_eq!(before[0].objects, after[0].objects);
    }
}

#[test]
fn the_driver_mounts_no_secret_with_any_kubernetes() {
    let mut fixture = Fixture::usual();
    for minor in [26, 34] {
        fixture.spec.kubernetes_version.minor = minor;
        let addons = fixture.addons(|_| {}).unwrap();
        let driver = values(&addons[1]);
        assert!(driver["secret"]["enabled"] == false && !driver.to_string().contains("secretName"));
    }
}

#[test]
fn the_controllers_fields_become_values_and_the_storage_class_can_be_left_out() {
    let mut fixture = Fixture::usual();
    fixture.settings.block_storage.create_storage_class = None;
    let settings = &mut fixture.spec.addon_settings;
    settings.omits_storage_class = true;
    settings.cloud_controller.flags = [("v", "4".to_owned())].into();
    settings.cloud_controller.disabled = vec!["cloud-node-lifecycle"];
    let addons = fixture.addons(|_| {}).unwrap();
    let values = &addons[0].chart.as_ref().unwrap().values;
    assert_eq!(values["controllerExtraArgs"], "- --v=4\n");
    assert_eq!(
        values["enabledControllers"],
        json!(["cloud-node", "service"])
    );
    assert!(addons[1].objects.iter().all(|it| it["kind"] == "Secret"));
}
