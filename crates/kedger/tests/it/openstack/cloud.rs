//! OpenStack's real services, and other people's hands on them.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};
use crate::simulation::Simulation;
use crate::support::{eventually, machines};

pub const IMAGE: &str = "debian-10-260520-devops";

pub struct Cloud {
    pub simulation: Simulation,
    user: Login,
    admin: Login,
    _turn: File,
}

struct Login {
    token: String,
    /// What Keystone says of the token: its user, project and catalogue.
    about: Value,
}

impl Cloud {
    pub fn start(arguments: &str) -> Option<Self> {
        let turn = machines()?;
        let simulation = Simulation::start(&format!("openstack {arguments}"));
        let [user, admin] = ["user", "admin"].map(|name| Login::new(&simulation, name));
        Some(Self {
            simulation,
            user,
            admin,
            _turn: turn,
        })
    }

    pub fn operator(&self) -> &Operator {
        &self.simulation.operator
    }

    pub fn kedger(&self, arguments: &str) -> Ran {
        self.operator().kedger(arguments)
    }

    pub fn project_id(&self) -> &str {
        text(&self.user.about["project"]["id"])
    }

    pub fn user_id(&self) -> &str {
        text(&self.user.about["user"]["id"])
    }

    /// A request of the user's, such as `GET network/v2.0/ports`: a service's type, and a path.
    #[track_caller]
    pub fn ask(&self, request: &str, body: Value) -> Value {
        self.user.ask(&self.simulation, request, body)
    }

    /// A request of the cloud's operator.
    #[track_caller]
    pub fn administer(&self, request: &str, body: Value) -> Value {
        self.admin.ask(&self.simulation, request, body)
    }

    /// Makes one of Neutron's things, and gives its ID.
    #[track_caller]
    pub fn make(&self, kind: &str, fields: Value) -> String {
        let path = format!("POST network/v2.0/{}s", kind.replace('_', "-"));
        text(&self.ask(&path, json!({ kind: fields }))[kind]["id"]).to_owned()
    }

    /// The first page of a list, such as `ports`.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let path = match kind {
            "servers" => "compute/servers/detail".to_owned(),
            "server_groups" => "compute/os-server-groups".to_owned(),
            "volumes" | "snapshots" => format!("volumev3/{kind}/detail"),
            "images" => "image/v2/images".to_owned(),
            "flavors" => "compute/flavors".to_owned(),
            "loadbalancers" | "listeners" | "pools" | "healthmonitors" => {
                format!("load-balancer/v2/lbaas/{kind}")
            }
            "application_credentials" => format!("identity/users/{}/{kind}", self.user_id()),
            _ => format!("network/v2.0/{}", kind.replace('_', "-")),
        };
        self.ask(&format!("GET {path}"), Value::Null)[kind]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The first thing of a kind whose name begins so.
    #[track_caller]
    pub fn find(&self, kind: &str, start: &str) -> Value {
        let all = self.list(kind);
        let found = all.iter().find(|one| text(&one["name"]).starts_with(start));
        found
            .unwrap_or_else(|| panic!("no {start} among {all:?}"))
            .clone()
    }

    pub fn id(&self, kind: &str, start: &str) -> String {
        text(&self.find(kind, start)["id"]).to_owned()
    }

    /// Waits until the thing of that name has the value in a field.
    #[track_caller]
    pub fn sees(&self, kind: &str, start: &str, field: &str, value: &str) {
        eventually(value, || {
            let thing = self.find(kind, start);
            if thing[field] == value {
                Ok(())
            } else {
                Err(thing)
            }
        });
    }

    /// Deletes the balancer whose name begins so, and waits until it is gone.
    pub fn remove_balancer(&self, start: &str) {
        let id = self.id("loadbalancers", start);
        let request = format!("DELETE load-balancer/v2/lbaas/loadbalancers/{id}?cascade=true");
        self.ask(&request, Value::Null);
        eventually("the balancer go", || {
            let mut all = self.list("loadbalancers").into_iter();
            all.find(|one| one["id"] == id).map_or(Ok(()), Err)
        });
    }

    /// Sets the largest page of every list, and the seconds that new tokens last.
    pub fn limit(&self, page_size: Option<u32>, token_lifetime: Option<u32>) {
        let settings = json!({ "page_size": page_size, "token_lifetime": token_lifetime });
        fs::write(
            self.simulation.variable("KEDGER_SIM_SETTINGS"),
            settings.to_string(),
        )
        .unwrap();
    }

    /// The requests that the cloud gets during `work`, as lines such as `GET /path 200`.
    pub fn requests(&self, work: impl FnOnce()) -> Vec<String> {
        let read = || fs::read_to_string(self.simulation.variable("KEDGER_SIM_REQUESTS")).unwrap();
        let before = read().len();
        work();
        read()[before..].lines().map(str::to_owned).collect()
    }

    /// The arguments that store a small cluster. Later flags win.
    pub fn creation(name: &str, flags: &str) -> String {
        let usual = [
            ("--zones", "zone-1"),
            ("--image", IMAGE),
            ("--control-plane-size", "m1.medium"),
            ("--node-size", "m1.medium"),
            ("--networking", "kubenet"),
            ("--kubernetes-version", "1.34.3"),
            ("--etcd-clusters", "main"),
        ];
        let usual = usual
            .iter()
            .filter(|(flag, _)| !flags.split(' ').any(|given| given == *flag));
        let usual: String = usual
            .map(|(flag, value)| format!(" {flag} {value}"))
            .collect();
        format!("create cluster {name} --cloud openstack{usual} {flags}")
    }

    pub fn create(&self, name: &str, flags: &str) -> Ran {
        self.kedger(&Self::creation(name, flags))
    }

    pub fn apply(&self, name: &str) -> Ran {
        self.kedger(&format!(
            "update cluster {name} --phase infrastructure --yes --timeout 8m"
        ))
    }

    /// Makes a stored cluster's resources, and sees that nothing is then left to change.
    #[track_caller]
    pub fn converge(&self, name: &str) {
        self.apply(name).succeeds();
        assert_eq!(self.changes(name), [""; 0]);
    }

    /// The plan, as sorted lines such as `create machine`.
    #[track_caller]
    pub fn changes(&self, name: &str) -> Vec<String> {
        let plan = self
            .kedger(&format!(
                "update cluster {name} --phase infrastructure -o json"
            ))
            .json();
        let changes = plan["changes"].as_array().unwrap().iter();
        let mut lines: Vec<_> = changes
            .map(|one| format!("{} {}", text(&one["action"]), text(&one["kind"])))
            .collect();
        lines.sort();
        lines
    }

    /// Changes a stored manifest: the cluster's, or that of a group.
    #[track_caller]
    pub fn edit(&self, name: &str, group: Option<&str>, change: impl FnOnce(&mut Value)) {
        let what = group.map_or(format!("cluster {name}"), |group| {
            format!("ig {group} --name {name}")
        });
        let mut manifest = self.kedger(&format!("get {what} -o json")).json();
        change(&mut manifest);
        self.operator().write("edited.json", manifest.to_string());
        self.kedger("replace -f edited.json").succeeds();
    }

    pub fn delete(&self, name: &str) -> Ran {
        self.kedger(&format!("delete cluster {name} --yes"))
    }
}

impl Login {
    fn new(simulation: &Simulation, name: &str) -> Self {
        let clouds = fs::read_to_string(simulation.variable("KEDGER_SIM_CLOUDS")).unwrap();
        let clouds: Value = serde_saphyr::from_str(&clouds).unwrap();
        let (auth, domain) = (
            &clouds["clouds"][name]["auth"],
            json!({ "name": "Default" }),
        );
        let user =
            json!({ "name": auth["username"], "password": auth["password"], "domain": domain });
        let body = json!({ "auth": {
            "identity": { "methods": ["password"], "password": { "user": user } },
            "scope": { "project": { "name": auth["project_name"], "domain": domain } },
        } });
        let url = format!("{}/auth/tokens", text(&auth["auth_url"]));
        let about = curl(simulation, &["-D", "headers", &url], &body)["token"].take();
        let headers = fs::read_to_string(simulation.operator.path("headers")).unwrap();
        let mut headers = headers.lines().filter_map(|line| line.split_once(": "));
        let token = headers.find(|(name, _)| name.eq_ignore_ascii_case("x-subject-token"));
        Self {
            token: token.unwrap().1.to_owned(),
            about,
        }
    }

    #[track_caller]
    fn ask(&self, simulation: &Simulation, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let (service, path) = path.split_once('/').unwrap();
        let named = |list: &'_ Value, key: &str, name: &str| {
            list.as_array()
                .unwrap()
                .iter()
                .find(|one| one[key] == name)
                .unwrap()
                .clone()
        };
        let endpoint = named(
            &named(&self.about["catalog"], "type", service)["endpoints"],
            "interface",
            "public",
        );
        let (url, token) = (
            format!("{}/{path}", text(&endpoint["url"])),
            format!("X-Auth-Token: {}", self.token),
        );
        let version = "X-OpenStack-Nova-API-Version: 2.79";
        curl(
            simulation,
            &["-X", method, "-H", &token, "-H", version, &url],
            &body,
        )
    }
}

#[track_caller]
fn curl(simulation: &Simulation, arguments: &[&str], body: &Value) -> Value {
    let operator = &simulation.operator;
    let mut command = operator.command("curl");
    command.args(["-sS", "--fail-with-body"]).args(arguments);
    if let Some((_, ca)) = operator.variables.iter().find(|one| one.0 == "OS_CACERT") {
        command.args(["--cacert", ca]);
    }
    if !body.is_null() {
        command.args([
            "-H",
            "Content-Type: application/json",
            "--data-raw",
            &body.to_string(),
        ]);
    }
    serde_json::from_str(&Ran::of(&mut command).succeeds()).unwrap_or_default()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
