//! What holds for every kind of resource.

use std::time::Duration;

use kedger_sim::Latency;
use kedger_sim::hetzner::Document;
use serde_json::{Value, json};

use crate::api::{Api, server, volume, with};

fn names(list: &Value) -> Vec<&str> {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item["name"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_right_token_writes() {
    let mut api = Api::new(Latency::None);
    api.token = api.cloud.read_only_token.clone();
    api.get("/volumes").await.ok();
    api.post("/volumes", volume("a"))
        .await
        .refused(401, "token_readonly");
    api.token = "wrong".into();
    api.get("/volumes").await.refused(401, "unauthorized");
    let report = api.cloud.report();
    assert_eq!((report.requests, report.left), (3, vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_rate_limit_gives_one_request_back_each_second() {
    let api = Api::with(Latency::None, None);
    for left in (0..3600).rev() {
        let reply = api.get("/ssh_keys").await;
        assert_eq!(reply.headers["ratelimit-remaining"], left.to_string());
        reply.ok();
    }
    api.get("/ssh_keys")
        .await
        .refused(429, "rate_limit_exceeded");
    tokio::time::sleep(Duration::from_secs(1)).await;
    api.get("/ssh_keys").await.ok();
    api.get("/ssh_keys")
        .await
        .refused(429, "rate_limit_exceeded");
}

#[tokio::test(start_paused = true)]
async fn a_body_that_breaks_the_specification_is_refused_and_reported() {
    let mut api = Api::with(Latency::None, None);
    for (more, field) in [
        (json!({"datacenter": "fsn1-dc14"}), "datacenter"),
        (json!({"networks": ["1"]}), "networks[0]"),
        (json!({"firewalls": [{}]}), "firewalls[0].firewall"),
        (json!({"placement_group": null}), "placement_group"),
        (json!({"name": "under_score"}), "name"),
        (json!({"labels": {"hetzner.cloud/a": "b"}}), "labels"),
        (json!({"labels": {"a": "b/c"}}), "labels"),
        (json!({"user_data": "x".repeat(32 * 1024 + 1)}), "user_data"),
    ] {
        api.violates("/servers", server("a", more), field).await;
    }
    api.violates("/servers", json!({}), "name").await;
    api.send("POST", "/servers", "{".into())
        .await
        .refused(400, "json_error");
    api.was_violation("invalid JSON");
    assert_eq!(api.cloud.report().left, []);
}

#[tokio::test(start_paused = true)]
async fn an_address_that_breaks_the_specification_is_refused_and_reported() {
    let mut api = Api::new(Latency::None);
    for (path, status, code) in [
        ("/datacenters", 410, "deprecated_api_endpoint"),
        ("/nonsense", 404, "not_found"),
        ("/actions", 422, "invalid_input"),
        ("/servers?colour=red", 422, "invalid_input"),
        ("/servers?sort=size", 422, "invalid_input"),
        ("/servers?status=asleep", 422, "invalid_input"),
        ("/servers?page=0", 422, "invalid_input"),
        ("/servers?label_selector=a in b", 422, "invalid_input"),
    ] {
        api.get(path).await.refused(status, code);
        api.was_violation(path.split('?').next().unwrap());
    }
    api.get("/servers/1").await.refused(404, "not_found");
}

#[tokio::test(start_paused = true)]
async fn the_document_is_a_second_judge_of_requests_and_replies() {
    let demands = json!({"content": {"application/json": {"schema": {"required": ["colour"]}}}});
    let paths = json!({"paths": {
        "/servers": {"get": {"responses": {"200": demands}}},
        "/volumes": {"post": {"requestBody": demands, "responses": {"201": {}}}},
    }});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, paths.to_string()).unwrap();
    let mut api = Api::with(Latency::None, Some(Document::read(file.path()).unwrap()));
    api.post("/volumes", volume("a")).await.ok();
    api.was_violation("colour");
    api.get("/servers").await.ok();
    api.was_violation("the simulator's reply");
}

#[tokio::test(start_paused = true)]
async fn pages_hold_at_most_fifty() {
    let mut api = Api::new(Latency::None);
    for number in 0..51 {
        api.make("volume", volume(&format!("v{number:02}"))).await;
    }
    assert_eq!(names(&api.get("/volumes").await.ok()["volumes"]).len(), 25);
    let first = api.get("/volumes?per_page=100").await.ok();
    api.was_violation("per_page");
    assert_eq!(names(&first["volumes"]).len(), 50);
    assert_eq!(first["meta"]["pagination"]["next_page"], 2);
    let last = api
        .get("/volumes?per_page=50&page=2&sort=name:desc")
        .await
        .ok();
    assert_eq!(names(&last["volumes"]), ["v00"]);
    assert_eq!(last["meta"]["pagination"]["next_page"], Value::Null);
}

#[tokio::test(start_paused = true)]
async fn lists_filter_by_name_and_by_every_form_of_selector() {
    let api = Api::new(Latency::None);
    for (name, labels) in [
        ("a", json!({"k": "1", "x.io/y": ""})),
        ("ab", json!({"k": "2"})),
        ("c", json!({})),
    ] {
        api.make("volume", with(volume(name), json!({"labels": labels})))
            .await;
    }
    for (query, expected) in [
        ("name=a", &["a"][..]),
        ("label_selector=k=1", &["a"]),
        ("label_selector=k==2", &["ab"]),
        ("label_selector=k!=1", &["ab", "c"]),
        ("label_selector=!k", &["c"]),
        ("label_selector=k in (1,2),!x.io/y", &["ab"]),
        ("label_selector=k notin (2, 3),k", &["a"]),
    ] {
        let list = api.get(&format!("/volumes?{query}")).await.ok();
        assert_eq!(names(&list["volumes"]), expected, "{query}");
    }
}

#[tokio::test(start_paused = true)]
async fn names_and_key_fingerprints_are_unique() {
    let mut api = Api::new(Latency::None);
    api.make("volume", volume("a")).await;
    api.post("/volumes", volume("a"))
        .await
        .refused(409, "uniqueness_error");
    let public_key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
    let key = api
        .make("ssh_key", json!({"name": "a", "public_key": public_key}))
        .await;
    assert_eq!(
        api.show(&key).await["fingerprint"],
        "3d:52:38:ce:ff:94:f5:d7:81:a4:a4:f9:2b:4f:fe:a0"
    );
    let twin = json!({"name": "b", "public_key": format!("{public_key} comment")});
    api.post("/ssh_keys", twin)
        .await
        .refused(409, "uniqueness_error");
    let garbage = json!({"name": "c", "public_key": "ssh-rsa AAAA"});
    api.violates("/ssh_keys", garbage, "public_key").await;
}

#[tokio::test(start_paused = true)]
async fn the_catalogue_is_todays() {
    let api = Api::new(Latency::None);
    for path in [
        "/pricing",
        "/locations",
        "/locations/1",
        "/load_balancer_types",
        "/floating_ips",
    ] {
        api.get(path).await.ok();
    }
    let types = api.get("/server_types?name=cpx11").await.ok();
    let places = types["server_types"][0]["locations"].as_array().unwrap();
    let current = places.iter().filter(|it| it["deprecation"].is_null());
    assert_eq!(names(&current.cloned().collect()), ["ash", "hil"]);
    for (query, count) in [
        ("name=ubuntu-24.04", 2),
        ("name=ubuntu-24.04&architecture=arm", 1),
        ("name=ubuntu-20.04&include_deprecated=true", 0),
        ("name=debian-11", 0),
        ("name=debian-11&include_deprecated=true", 2),
    ] {
        let list = api.get(&format!("/images?{query}")).await.ok();
        assert_eq!(names(&list["images"]).len(), count, "{query}");
    }
    for retired in [
        json!({"server_type": "cx22"}),
        json!({"server_type": "cpx11"}),
        json!({"location": "ash"}),
        json!({"image": "ubuntu-20.04"}),
        json!({"image": "debian-11"}),
    ] {
        api.post("/servers", server("a", retired))
            .await
            .refused(422, "invalid_input");
    }
    let sold_out = server("a", json!({"server_type": "cx53", "location": "hel1"}));
    api.post("/servers", sold_out)
        .await
        .refused(412, "resource_unavailable");
}

#[tokio::test(start_paused = true)]
async fn a_key_is_shown_with_the_line_break_that_terraform_sends() {
    let api = Api::new(Latency::None);
    let line = format!(
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{} me\n",
        "A".repeat(43)
    );
    let key = api
        .make("ssh_key", json!({"name": "a", "public_key": line}))
        .await;
    assert_eq!(api.show(&key).await["public_key"], line);
}
