use std::path::Path;

use secrecy::ExposeSecret;

use super::*;

const CLOUDS: &str = "\
clouds:
  work: &work
    auth:
      auth_url: https://keystone.example:5000
      username: ada
      password: hush
      project_id: 0012e4
      user_domain_name: Staff
    region_name: north
  play:
    <<: *work
    region_name: south
";
const OPENRC: [(&str, &str); 3] = [
    ("OS_AUTH_URL", "https://other.example/identity/v3/\r"),
    ("OS_USERNAME", "bob\r"),
    ("OS_PASSWORD", " hush hush\r"),
];
const WORK: [(&str, &str); 1] = [("OS_CLOUD", "work")];

/// In a folder of its own, which is the current one and has `home` and `etc` in it.
fn find(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Credentials, Failure> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let within = |name| Path::join(folder.path(), name);
    let home = ("HOME".to_owned(), within("home").display().to_string());
    let variables = variables
        .iter()
        .map(|&(name, value)| (name.into(), value.into()));
    Credentials::find(&Environment {
        current: folder.path().to_owned(),
        system: within("etc"),
        ..Environment::new(variables.chain([home]))
    })
}

fn with_openrc(more: &[(&str, &str)]) -> Result<Credentials, Failure> {
    find(&[], &[&OPENRC, more].concat())
}

fn login(credentials: &Credentials) -> (&Named, &str) {
    let Method::Password { user, password } = &credentials.method else {
        panic!("{credentials:?}");
    };
    (user, password.expose_secret())
}

fn in_domain_with_id(name: &str, id: &str) -> Named {
    Named::Name(name.into(), Domain::Id(id.into()))
}

#[test]
fn an_openrc_from_windows_with_old_spellings_is_enough_and_no_file_is_read() {
    let old = [
        ("OS_TENANT_NAME", "lab"),
        ("OS_ENDPOINT_TYPE", "internalURL"),
        ("OS_REGION_NAME", ""),
    ];
    let found = find(&[("clouds.yaml", "[")], &[OPENRC, old].concat()).unwrap();
    assert_eq!(found.source, "OS_* variables");
    assert_eq!(found.auth_url, "https://other.example/identity/v3");
    assert_eq!(
        login(&found),
        (&in_domain_with_id("bob", "default"), " hush hush")
    );
    assert_eq!(
        found.scope,
        Some(Scope::Project(in_domain_with_id("lab", "default")))
    );
    assert_eq!(found.interface(Service::Compute), "internal");
    assert_eq!(found.region, None);
    assert!(!format!("{found:?}").contains("hush"));
}

#[test]
fn a_particular_domain_beats_the_common_one_and_that_the_default() {
    let project = |more: &[_]| {
        let found = with_openrc(
            &[
                &[("OS_PROJECT_NAME", "new"), ("OS_TENANT_NAME", "old")],
                more,
            ]
            .concat(),
        );
        found.unwrap().scope
    };
    let all = [
        ("OS_PROJECT_DOMAIN_ID", "own"),
        ("OS_DOMAIN_ID", "common"),
        ("OS_DEFAULT_DOMAIN", "usual"),
    ];
    for (skipped, (_, id)) in all.iter().enumerate() {
        assert_eq!(
            project(&all[skipped..]),
            Some(Scope::Project(in_domain_with_id("new", id)))
        );
    }
}

#[test]
fn the_method_is_the_stated_one_or_else_the_one_that_is_complete() {
    let application = [
        ("OS_APPLICATION_CREDENTIAL_NAME", "ci"),
        ("OS_APPLICATION_CREDENTIAL_SECRET", "hush"),
        ("OS_PROJECT_ID", "1"),
    ];
    assert!(matches!(
        with_openrc(&application).unwrap().method,
        Method::Password { .. }
    ));
    let stated = with_openrc(
        &[
            &application[..],
            &[("OS_AUTH_TYPE", "v3applicationcredential")],
        ]
        .concat(),
    );
    let implied = find(&[], &[&OPENRC[..2], &application].concat());
    for found in [stated.unwrap(), implied.unwrap()] {
        assert!(matches!(found.method, Method::ApplicationName { .. }));
        assert_eq!(found.scope, None);
    }
    let token = find(&[], &[OPENRC[0], ("OS_AUTH_TOKEN", "hush")]).unwrap();
    assert!(matches!(token.method, Method::Token(_)));
}

#[test]
fn unquoted_values_keep_their_text_however_the_file_was_saved() {
    for password in [
        "007",
        "1e3",
        "0x1F",
        "1_000",
        "1.10",
        "no",
        "2001-01-01",
        "a#b",
    ] {
        let text = format!(
            "\u{feff}{}",
            CLOUDS.replace("hush", password).replace('\n', "\r\n")
        );
        let found = find(&[("clouds.yaml", &text)], &[("OS_CLOUD", "play")]).unwrap();
        assert_eq!(login(&found).1, password);
        assert_eq!(
            found.scope,
            Some(Scope::Project(Named::Id("0012e4".into())))
        );
        assert_eq!(found.region.as_deref(), Some("south"));
    }
}

#[test]
fn a_built_in_profile_gives_the_address_and_a_region_unless_the_files_do() {
    let with = |options: &str, public: &str, variables: &[(&str, &str)]| {
        let clouds = format!("clouds: {{work: {{username: ada, password: hush, {options}}}}}");
        let files = [("clouds.yaml", &*clouds), ("clouds-public.yaml", public)];
        let found = find(&files, variables).map_err(|failure| failure.to_string())?;
        Ok::<_, String>(format!(
            "{} {}",
            found.auth_url,
            found.region.unwrap_or_default()
        ))
    };
    let dutch = "https://iam.eu-nl.otc.t-systems.com/v3 eu-nl";
    for (options, expected) in [
        (
            "profile: otc",
            "https://iam.eu-de.otc.t-systems.com/v3 eu-de",
        ),
        ("profile: otc, region_name: eu-nl", dutch),
        ("cloud: otc, regions: [eu-nl]", dutch),
        (
            "profile: ovh, region_name: GRA11",
            "https://auth.cloud.ovh.net/v3 GRA11",
        ),
        (
            "profile: otc, auth_url: 'https://own.example'",
            "https://own.example/v3 ",
        ),
    ] {
        assert_eq!(with(options, "{}", &[]).unwrap(), expected);
    }
    let region = [("OS_REGION_NAME", "eu-nl")];
    assert_eq!(with("profile: otc", "{}", &region).unwrap(), dutch);
    let public = "public-clouds: {otc: {auth: {auth_url: 'https://own.example'}}}";
    assert_eq!(
        with("profile: otc", public, &[]).unwrap(),
        "https://own.example/v3 "
    );
    for (profile, cause) in [
        ("betacloud", "no longer"),
        ("rackspace", "Keystone v2"),
        ("'https://own.example'", "downloads no profile"),
        ("otcc", "otc, otc-swiss"),
    ] {
        let refusal = with(&format!("profile: {profile}"), "{}", &[]).unwrap_err();
        assert!(
            refusal.contains(cause) && refusal.contains("auth_url"),
            "{refusal}"
        );
    }
}

#[test]
fn variables_beat_secure_yaml_which_beats_clouds_yaml_which_beats_the_profile() {
    let clouds =
        "clouds: {work: {profile: acme, interface: admin, auth: {username: ada, password: first}}}";
    let public = "public-clouds: {acme: {interface: internal, regions: [north, {name: south, values: \
        {compute_endpoint_override: 'https://nova.example/'}}], auth: {auth_url: 'https://{region_name}.example'}}}";
    let files = [
        ("etc/openstack/clouds.yml", clouds),
        ("etc/openstack/clouds-public.yaml", public),
        (
            "home/.config/openstack/secure.json",
            r#"{"clouds": {"work": {"auth": {"password": "second"}}}}"#,
        ),
    ];
    let found = find(&files, &[]).unwrap();
    assert_eq!(
        (login(&found).1, found.interface(Service::Image)),
        ("second", "admin")
    );
    assert_eq!(found.auth_url, "https://north.example/v3");
    assert!(found.source.starts_with("cloud work in /") && found.source.ends_with("clouds.yml"));

    let found = find(
        &files,
        &[
            WORK[0],
            ("OS_PASSWORD", "third"),
            ("OS_REGION_NAME", "south"),
        ],
    )
    .unwrap();
    assert_eq!(
        (login(&found).1, &*found.auth_url),
        ("third", "https://south.example/v3")
    );
    assert_eq!(
        found.endpoints["compute"].url.as_deref(),
        Some("https://nova.example")
    );
    assert!(found.source.ends_with("(with OS_PASSWORD, OS_REGION_NAME)"));

    let refusal = find(&files, &[("OS_REGION_NAME", "west")]).unwrap_err();
    assert!(refusal.to_string().contains("north, south"), "{refusal}");
}

#[test]
fn the_first_file_on_the_search_path_is_the_only_one_read() {
    let places = [
        "named",
        "clouds.yaml",
        "home/.config/openstack/clouds.yaml",
        "etc/xdg/openstack/clouds.yaml",
        "etc/openstack/clouds.yaml",
    ];
    for first in 0..places.len() {
        let files: Vec<_> = places[first..]
            .iter()
            .map(|place| (*place, CLOUDS))
            .collect();
        let named = (
            "OS_CLIENT_CONFIG_FILE",
            if first == 0 { "named" } else { "" },
        );
        let found = find(&files, &[WORK[0], named]).unwrap();
        assert!(found.source.ends_with(places[first]), "{}", found.source);
    }
}

#[test]
fn only_certificates_are_taken_from_the_file_of_cas() {
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let both = format!(
        "\u{feff}{}{}",
        made.cert.pem(),
        made.signing_key.serialize_pem()
    );
    let variables = [("OS_CACERT", "~/both.pem"), ("OS_CERT", "home/both.pem")];
    let found = find(
        &[("home/both.pem", &both.replace('\n', "\r\n"))],
        &[&OPENRC[..], &variables].concat(),
    )
    .unwrap();
    assert_eq!(found.ca_pem, Some(made.cert.pem()));
    assert_eq!(found.client_certificate.unwrap().chain_pem, made.cert.pem());
}

#[test]
fn a_bundle_may_have_blank_lines_missing_line_ends_and_an_encrypted_key() {
    let one = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let key = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nAAAA\n-----END RSA PRIVATE KEY-----\n";
    let spaced = one.replace('\n', "\n\n");
    let bundle = format!("subject: a\n{}{spaced}{key}", one.trim_end());
    let variables = [&OPENRC[..], &[("OS_CACERT", "~/ca.pem")]].concat();
    let found = find(&[("home/ca.pem", &bundle)], &variables).unwrap();
    assert_eq!(found.ca_pem, Some(one.repeat(2)));
}

#[test]
fn certificates_are_checked_unless_a_switch_says_otherwise() {
    assert!(!with_openrc(&[("OS_INSECURE", "false")]).unwrap().insecure);
    for switch in [
        ("OS_INSECURE", "True"),
        ("OS_VERIFY", "no"),
        (KOPS_INSECURE, "true"),
    ] {
        assert!(with_openrc(&[switch]).unwrap().insecure);
    }
}

#[test]
fn refusals_name_the_place_and_the_cause_and_never_a_secret() {
    let edited = |from, to| find(&[("clouds.yaml", &CLOUDS.replace(from, to))], &WORK);
    let file = [("clouds.yaml", CLOUDS)];
    for (found, cause) in [
        (find(&[], &[]), "OS_AUTH_URL and OS_CLOUD are not set"),
        (find(&[], &WORK), "etc/openstack"),
        (find(&[], &OPENRC[..2]), "OS_PASSWORD is not set"),
        (find(&file, &[]), "play, work"),
        (find(&file, &[("OS_CLOUD", "gone")]), "no cloud \"gone\""),
        (
            find(&file, &[WORK[0], ("OS_CLIENT_CONFIG_FILE", "gone")]),
            "OS_CLIENT_CONFIG_FILE",
        ),
        (
            find(&[("clouds.yaml", "hush")], &WORK),
            "clouds.yaml:1 has no cloud",
        ),
        (edited("hush", "*hush"), "clouds.yaml:6: invalid YAML"),
        (edited("hush", "@hush"), "clouds.yaml:6: invalid YAML"),
        (edited("hush", "!hush x"), "clouds.yaml:6: this YAML tag"),
        (
            edited("hush", "{hush}"),
            "clouds.yaml:6: auth.password is a list or a mapping",
        ),
        (edited("password: ", "password:\u{a0}"), "no-break spaces"),
        (edited("hush", "#hush"), "has no password"),
        (
            edited("https://", "https://ada:hush@"),
            "clouds.yaml:4: auth.auth_url is not a plain URL",
        ),
        (
            edited("region_name: north", "verify: maybe"),
            "clouds.yaml:9: verify is neither",
        ),
        (
            edited("region_name: north", "cacert: clouds.yaml"),
            "has no certificate",
        ),
        (edited("auth_url", "profile"), "profile is a URL"),
        (with_openrc(&[("OS_CACERT", "gone.pem")]), "OS_CACERT names"),
        (
            with_openrc(&[("OS_AUTH_TYPE", "v3oidcpassword")]),
            "application credential",
        ),
    ] {
        let text = found.unwrap_err().to_string();
        assert!(
            text.contains(cause) && !text.contains("hush"),
            "{cause}: {text}"
        );
    }
}
