use kedger_pki::{CertificateAuthority, CertificateRequest, Keys, Request, Usage};
use rcgen::{CertificateParams, DnType, KeyPair, SanType};
use serde_json::json;
use x509_parser::pem::{Pem, parse_x509_pem};

use crate::{now, request};

fn pem(text: &str) -> Pem {
    parse_x509_pem(text.as_bytes()).unwrap().1
}

#[test]
fn a_certificate_says_what_was_asked_and_is_signed_by_its_ca() {
    let ca = CertificateAuthority::new("ca", now()).unwrap();
    let root = pem(&ca.bundle());
    let root = root.parse_x509().unwrap();
    assert!(root.is_ca());
    assert!(root.validity().not_before.timestamp() < now().as_second());
    for (usage, client, server) in [
        (Usage::Client, true, false),
        (Usage::Server, false, true),
        (Usage::Peer, true, true),
    ] {
        let names = vec!["api.example".into(), "192.0.2.1".into()];
        let request = Request {
            usage,
            names,
            ..request("admin")
        };
        let keypair = ca.issue(&request).unwrap();
        assert_eq!(keypair.expires().unwrap(), request.not_after);

        let leaf = pem(&keypair.certificate);
        let leaf = leaf.parse_x509().unwrap();
        leaf.verify_signature(Some(root.public_key())).unwrap();
        assert!(!leaf.is_ca());
        assert_eq!(leaf.subject().to_string(), "O=system:masters, CN=admin");
        let purposes = leaf.extended_key_usage().unwrap().unwrap().value;
        assert_eq!(
            (purposes.client_auth, purposes.server_auth),
            (client, server)
        );
        let names = &leaf
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value
            .general_names;
        assert_eq!(
            format!("{names:?}"),
            r#"[DNSName("api.example"), IPAddress([192, 0, 2, 1])]"#
        );
    }
}

#[test]
fn no_certificate_outlives_its_ca() {
    let ca = CertificateAuthority::new("ca", now()).unwrap();
    let end = ca.primary().expires().unwrap();
    assert!(end.to_string().starts_with("2040-01-0"));
    let long = Request {
        not_after: jiff::Timestamp::MAX,
        ..request("a")
    };
    assert_eq!(ca.issue(&long).unwrap().expires().unwrap(), end);
    let error = ca
        .issue(&Request {
            not_before: end,
            ..long
        })
        .unwrap_err();
    assert!(error.to_string().contains("CA expired"));
}

#[test]
fn every_group_is_an_organization_and_too_many_are_refused() {
    let issue = |count: usize| {
        let organizations = (0..count).map(|index| index.to_string()).collect();
        CertificateAuthority::new("ca", now())
            .unwrap()
            .issue(&Request {
                organizations,
                ..request("a")
            })
    };
    let issued = pem(&issue(21).unwrap().certificate);
    let certificate = issued.parse_x509().unwrap();
    let groups = certificate.subject().iter_organization();
    let groups: Vec<usize> = groups
        .map(|one| one.as_str().unwrap().parse().unwrap())
        .collect();
    assert_eq!(groups, Vec::from_iter(0..21));
    assert!(issue(22).is_err());
}

#[test]
fn a_stored_secondary_is_trusted_but_does_not_sign() {
    let [new, old] = ["new", "old"].map(|name| CertificateAuthority::new(name, now()).unwrap());
    let stored = json!({"primary": new.primary(), "secondaries": [old.primary()]});
    let both: CertificateAuthority = serde_json::from_value(stored).unwrap();
    assert_eq!(both.bundle(), new.bundle() + &old.bundle());
    let leaf = pem(&both.issue(&request("a")).unwrap().certificate);
    assert_eq!(leaf.parse_x509().unwrap().issuer().to_string(), "CN=new");
}

#[test]
fn keys_survive_storage_and_never_show_in_debug() {
    let keys = Keys::generate(now()).unwrap();
    let stored = serde_json::to_string(&keys).unwrap();
    assert_eq!(serde_json::from_str::<Keys>(&stored).unwrap(), keys);
    let debug = format!("{keys:?}");
    assert!(!debug.contains("PRIVATE") && !debug.contains(keys.secrets_key.expose()));
    let signer = KeyPair::from_pem(keys.service_account.private_pem().expose()).unwrap();
    assert_eq!(signer.public_key_pem(), keys.service_account.public_pems());
}

fn csr(extra: Option<SanType>) -> String {
    let mut params = CertificateParams::new(["n1".to_owned(), "2001:db8::1".to_owned()]).unwrap();
    params
        .distinguished_name
        .push(DnType::CommonName, "system:node:n1");
    params
        .distinguished_name
        .push(DnType::OrganizationName, "system:nodes");
    params.subject_alt_names.extend(extra);
    params
        .serialize_request(&KeyPair::generate().unwrap())
        .unwrap()
        .pem()
        .unwrap()
}

#[test]
fn every_name_in_a_request_is_reported() {
    let expected = CertificateRequest {
        common_name: "system:node:n1".into(),
        organizations: vec!["system:nodes".into()],
        dns_names: vec!["n1".into()],
        addresses: vec!["2001:db8::1".parse().unwrap()],
        other_names: false,
    };
    assert_eq!(
        CertificateRequest::parse(csr(None).as_bytes()).unwrap(),
        expected
    );
    let with_uri = csr(Some(SanType::URI("spiffe://a".try_into().unwrap())));
    assert!(
        CertificateRequest::parse(with_uri.as_bytes())
            .unwrap()
            .other_names
    );
}

#[test]
fn anything_but_one_request_is_refused() {
    let certificate = CertificateAuthority::new("ca", now()).unwrap().bundle();
    for text in [String::new(), csr(None).repeat(2), certificate] {
        assert!(CertificateRequest::parse(text.as_bytes()).is_err());
    }
}

#[test]
fn a_ca_with_another_type_of_key_signs_groups_as_they_are_written() {
    for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let root = CertificateParams::default().self_signed(&key).unwrap();
        let stored = json!({"primary": {"certificate": root.pem(), "key": key.serialize_pem()}});
        let ca: CertificateAuthority = serde_json::from_value(stored).unwrap();
        let request = Request {
            organizations: ["z,CN=b", "Büro+1", "a"].map(String::from).into(),
            ..request("a")
        };
        let leaf = pem(&ca.issue(&request).unwrap().certificate);
        let (leaf, root) = (leaf.parse_x509().unwrap(), pem(&root.pem()));
        let root = root.parse_x509().unwrap();
        leaf.verify_signature(Some(root.public_key())).unwrap();
        let groups = leaf.subject().iter_organization();
        let groups: Vec<_> = groups.map(|one| one.as_str().unwrap()).collect();
        assert_eq!(groups, request.organizations);
    }
}
