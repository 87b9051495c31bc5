use base64::prelude::{BASE64_STANDARD, Engine};

use super::document::{Document, Node, Section};
use crate::{Keypair, Secret};

/// Settings that contradict an embedded CA.
const OTHER_TRUST: &[&str] = &["certificate-authority", "insecure-skip-tls-verify"];

/// Other ways to log in, which kubectl would refuse beside a certificate or prefer to it.
const OTHER_CREDENTIALS: &[&str] = &[
    "client-certificate",
    "client-key",
    "token",
    "tokenFile",
    "username",
    "password",
    "exec",
    "auth-provider",
];

/// How to reach a cluster's API.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// The name of the cluster, user and context entries.
    pub name: String,
    /// The API's URL.
    pub server: String,
    /// The certificates to trust, as PEM.
    pub ca: String,
    /// The cluster's former CAs, by which an old entry is recognized as this cluster's.
    pub former_cas: String,
    /// Who to log in as.
    pub client: Option<Keypair>,
    /// Instead of `client`: the exec plugin that kubectl runs to get a credential.
    pub plugin: Option<Vec<String>>,
    /// Instead of either: a user that the kubeconfig already has.
    pub user: Option<String>,
    /// The name that the server's certificate has, if that is not the one in its URL.
    pub server_name: Option<String>,
}

impl Access {
    /// A whole kubeconfig with nothing else in it.
    pub fn to_yaml(&self) -> Secret {
        let mut document = Document::new();
        self.put_cluster(&mut document);
        self.put_context(&mut document, self.has_login());
        self.put_user(&mut document);
        document.set_current_context(&self.name);
        document.to_yaml()
    }

    /// The same, with a bearer token as the only credential.
    pub fn to_yaml_with(&self, token: &Secret) -> Secret {
        let mut document = Document::new();
        self.put_cluster(&mut document);
        self.put_context(&mut document, true);
        let fields = [("token", token.expose())];
        document.put(Section::Users, &self.name, &fields, &[]);
        document.set_current_context(&self.name);
        document.to_yaml()
    }

    pub(super) fn has_login(&self) -> bool {
        self.client.is_some() || self.plugin.is_some()
    }

    pub(super) fn put_cluster(&self, document: &mut Document) {
        let ca = BASE64_STANDARD.encode(&self.ca);
        let mut fields = vec![
            ("server", self.server.as_str()),
            ("certificate-authority-data", &ca),
        ];
        fields.extend(
            self.server_name
                .as_deref()
                .map(|name| ("tls-server-name", name)),
        );
        document.put(Section::Clusters, &self.name, &fields, OTHER_TRUST);
    }

    pub(super) fn put_user(&self, document: &mut Document) {
        if let Some(arguments) = &self.plugin {
            let own = ["client-certificate-data", "client-key-data"];
            let fields = [("exec", exec(arguments))];
            return document.put(
                Section::Users,
                &self.name,
                &fields,
                &[OTHER_CREDENTIALS, &own].concat(),
            );
        }
        let Some(client) = &self.client else { return };
        let certificate = BASE64_STANDARD.encode(&client.certificate);
        let key = Secret::new(BASE64_STANDARD.encode(client.key.expose()));
        let fields = [
            ("client-certificate-data", certificate.as_str()),
            ("client-key-data", key.expose()),
        ];
        document.put(Section::Users, &self.name, &fields, OTHER_CREDENTIALS);
    }

    /// `has_user` says whether there is a user of our name for the context to refer to.
    pub(super) fn put_context(&self, document: &mut Document, has_user: bool) {
        let name = self.name.as_str();
        let chosen = document
            .get(Section::Contexts, name)
            .and_then(|it| it.text("user"));
        let mut fields = vec![("cluster", name)];
        if let Some(user) = &self.user {
            fields.push(("user", user));
        } else if self.has_login() || (has_user && chosen.is_none()) {
            fields.push(("user", name));
        }
        document.put(Section::Contexts, name, &fields, &[]);
    }
}

fn exec(command: &[String]) -> Node {
    let mut words = command.iter().map(|word| word.as_str().into());
    let fields = [
        ("apiVersion", "client.authentication.k8s.io/v1".into()),
        ("command", words.next().unwrap_or(Node::Null)),
        ("args", Node::List(words.collect())),
        ("interactiveMode", "IfAvailable".into()),
    ];
    Node::Map(
        fields
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    )
}
