//! What tests need from their surroundings.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
}

/// Whether a test can run. If not, it says so where the test runner cannot hide it; CI never skips.
pub fn has(present: bool, what: &str) -> bool {
    can_run("", present, what)
}

/// The same for a `part` of a test.
fn can_run(part: &str, present: bool, what: &str) -> bool {
    assert!(
        present || std::env::var_os("CI").is_none(),
        "CI lacks {what}"
    );
    if !present {
        let test = std::thread::current();
        #[expect(clippy::explicit_write, reason = "the test runner captures eprintln")]
        writeln!(
            std::io::stderr(),
            "SKIPPED {part}{}: it needs {what}",
            test.name().unwrap_or("a test")
        )
        .unwrap();
    }
    present
}

/// A file of the test inputs that are kept beside the repository.
pub fn shared(path: &str) -> Option<PathBuf> {
    let file = workspace().join("../shared").join(path);
    has(file.exists(), &format!("../shared/{path}")).then_some(file)
}

/// Hetzner's OpenAPI specification. Without it a test still runs, and only this check is skipped.
pub fn openapi() -> Option<PathBuf> {
    let path = "../shared/data/hetzner/openapi.json";
    let file = workspace().join(path);
    can_run("the OpenAPI check of ", file.exists(), path).then_some(file)
}

/// The simulator's flag for [`openapi`], quoted for a shell, or nothing.
pub fn openapi_flag() -> String {
    let flag = openapi().map(|file| format!("--openapi={}", file.display()));
    shlex::try_join(flag.as_deref()).unwrap()
}

/// The version of Kubernetes that `scripts/drills real` asks for. In any other run add-ons are
/// stand-ins, whatever is cached.
pub fn real_drill() -> Option<String> {
    std::env::var("KEDGER_DRILL_REAL").ok()
}

/// The right to boot machines. A test spends much of its time waiting, so two can share the host.
pub fn machines() -> Option<File> {
    let take = |slot: u8| {
        let name = format!("machines-{slot}.lock");
        let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)).unwrap();
        turn.try_lock().is_ok().then_some(turn)
    };
    has(rustix::process::geteuid().is_root(), "root").then(|| {
        loop {
            match (0..2).find_map(take) {
                Some(turn) => break turn,
                None => std::thread::sleep(Duration::from_millis(200)),
            }
        }
    })
}

/// Tries until `attempt` succeeds. The limit is there to end a test that would hang, not to time it.
#[track_caller]
pub fn eventually<T, E: std::fmt::Debug>(
    what: &str,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) => assert!(
                start.elapsed() < Duration::from_secs(240),
                "never saw {what}: {error:?}"
            ),
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}
