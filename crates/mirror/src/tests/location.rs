use crate::Location;

#[test]
fn paths_and_file_addresses_become_absolute_folders() {
    let (home, here) = (
        std::env::home_dir().unwrap(),
        std::env::current_dir().unwrap(),
    );
    let cases = [
        ("/srv/mirror", "/srv/mirror".into()),
        ("file:///srv/a%20b", "/srv/a b".into()),
        ("~", home.clone()),
        ("~/mirror", home.join("mirror")),
        ("mirror", here.join("mirror")),
    ];
    for (text, folder) in cases {
        assert_eq!(Location::parse(text).unwrap(), Location::Folder(folder));
    }
}

#[test]
fn credentials_are_never_shown() {
    let file = Location::parse("https://me:secret@mirror.test:8443/k8s/")
        .unwrap()
        .join("a/b");
    assert_eq!(file.to_string(), "https://mirror.test:8443/k8s/a/b");
    assert!(!format!("{file:?}").contains("secret"));
}

#[test]
fn bad_locations_are_refused_without_being_quoted() {
    for text in [
        " ",
        "s3://me:secret@b",
        "http://me:secret@",
        "http://a.test/?secret",
        "file://secret/a",
    ] {
        let error = Location::parse(text).unwrap_err();
        assert!(
            error.help().is_some() && !format!("{error} {error:?}").contains("secret"),
            "{text}"
        );
    }
}
