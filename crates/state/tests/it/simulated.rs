//! A real Keystone and a real Swift. They are in a network namespace, so a test runs again in there.

use std::process::Command;
use std::sync::Arc;

use kedger_cloud::Environment;
use kedger_openstack::api::Swift;
use kedger_state::SwiftLogin;
use serde_json::Value;

const SETTINGS: &str = "KEDGER_SIM_SETTINGS";

/// Whether this is the run inside the simulator. If not, that run has just passed.
pub fn is_beside_swift() -> bool {
    if std::env::var_os(SETTINGS).is_some() {
        return true;
    }
    let (tests, test) = (std::env::current_exe().unwrap(), std::thread::current());
    let output = Command::new(tests.parent().unwrap().with_file_name("kedger-sim"))
        .args(["openstack", "--only-swift", "--tls", "--machines=paper"])
        .args(["--kubernetes-version=none", "--"])
        .arg(&tests)
        .args(["--exact", test.name().unwrap()])
        .output()
        .expect("kedger-sim is not built; scripts/test builds it");
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains(" 1 passed"),
        "{said}"
    );
    false
}

/// The simulator's user.
pub fn login() -> Arc<dyn SwiftLogin> {
    Arc::new(Swift::new(Environment::of_this_process()))
}

/// Replaces the simulator's settings, such as `listings_lag`.
pub fn set(settings: Value) {
    std::fs::write(std::env::var_os(SETTINGS).unwrap(), settings.to_string()).unwrap();
}
