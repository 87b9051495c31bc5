//! What all commands share: the global flags, and which cluster is meant.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kedger_cluster::{Dependencies, Error, Kedger};
use kedger_engine::{CancellationToken, Failure};
use kedger_pki::kubeconfig;
use kedger_spec::Document;
use kedger_state::{Notice, Store};

use crate::arguments::{self, Flag};
use crate::output::Console;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The cluster's name [else: KOPS_CLUSTER_NAME]
    #[arg(long, global = true)]
    name: Option<String>,
    /// The state store [else: KEDGER_STATE_STORE, KOPS_STATE_STORE, a folder under XDG_STATE_HOME]
    #[arg(long, global = true, value_name = "STORE")]
    state: Option<String>,
    /// A file of kOps' settings, which may name the state store [else: ~/.kops.yaml]
    #[arg(long, global = true, value_name = "FILE", value_parser = arguments::path)]
    config: Option<PathBuf>,
    /// Refuse manifests with unknown fields
    #[arg(long, global = true, switch(false))]
    strict: bool,
    /// Reach the API at this address, such as a tunnel's
    #[arg(long, global = true, value_name = "URL")]
    api_server: Option<String>,
    /// Reach the API at the address that your kubeconfig has for the cluster
    #[arg(long, global = true, switch(false))]
    use_kubeconfig: bool,
    /// How long to wait for a cluster that is locked
    #[arg(long, global = true, value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    lock_timeout: Duration,
    /// Show every step and its detail
    #[arg(
        short = 'v',
        long = "v",
        alias = "verbose",
        global = true,
        value_name = "LEVEL",
        default_value_t = 0,
        hide_default_value = true,
        value_optional("1")
    )]
    pub verbose: u32,
}

pub struct Context {
    pub globals: Globals,
    pub console: Console,
    pub interrupt: CancellationToken,
    /// The exit status of a command that ends without an error, for those that answer with it.
    pub status: std::cell::Cell<u8>,
    /// Terraform's state is read only once, since it may come through a pipe.
    pub located: std::cell::OnceCell<Result<Store, Failure>>,
    /// The API's address in the kubeconfig, once that has been asked for.
    pub endpoint: std::cell::OnceCell<String>,
}

impl Context {
    pub fn kedger(&self) -> Result<Kedger, Error> {
        let console = self.console.clone();
        Ok(Kedger {
            store: self.store()?,
            dependencies: dependencies(),
            mirror: variable("KEDGER_MIRROR"),
            report: Arc::new(move |event| console.event(event)),
            interrupt: self.interrupt.clone(),
            strict: self.globals.strict,
            api_server: self.api_server()?,
        })
    }

    pub fn is_verbose(&self) -> bool {
        self.globals.verbose > 0
    }

    fn api_server(&self) -> Result<Option<String>, Failure> {
        let given = self
            .globals
            .api_server
            .as_deref()
            .filter(|it| !it.is_empty());
        match given.or(self.endpoint.get().map(String::as_str)) {
            Some(url) if url.starts_with("https://") => Ok(Some(url.to_owned())),
            Some(url) if url.contains("://") => Err(Failure::permanent(
                "the API's address must begin with https://",
            )),
            host => Ok(host.map(|host| format!("https://{host}"))),
        }
    }

    /// Has every later [`Context::kedger`] reach the API where these kubeconfigs say.
    pub fn use_kubeconfig(&self, paths: &[PathBuf], name: &str) -> Result<(), Error> {
        let server = kubeconfig::server_of(paths, name)?.ok_or_else(|| {
            Failure::permanent(format!("the kubeconfig has no cluster {name}"))
                .help("`kedger export kubeconfig` adds it")
        })?;
        _ = self.endpoint.set(server);
        Ok(())
    }

    pub fn store(&self) -> Result<Store, Error> {
        let console = self.console.clone();
        let locate = || {
            let flag = self.globals.state.as_deref();
            let store = match &self.globals.config {
                Some(settings) => Store::locate_by(flag, settings),
                None => Store::locate(flag),
            };
            let store = store.map_err(|error| Failure::advised(&error, error.help()))?;
            Ok(kedger_providers::with_login(store))
        };
        let store = self.located.get_or_init(locate).clone()?;
        let store = store.with_lock_timeout(self.globals.lock_timeout);
        Ok(store.with_listener(move |notice| match notice {
            Notice::Warning(text) => console.say(format!("warning: {text}")),
            Notice::Note(text) => console.say(format!("note: {text}")),
        }))
    }

    /// If the store is Terraform's state, adds the journal that an interrupted run left on the machines.
    /// What is wrong with a store is reported only by commands that need one.
    pub async fn catch_up(&self) -> Result<(), Error> {
        let Some(kedger) = self
            .kedger()
            .ok()
            .filter(|it| it.store.capabilities().saves_at_end)
        else {
            return Ok(());
        };
        let named = self.named(None)?;
        let all = kedger.store.identities().await?.into_iter();
        for name in all.filter(|name| named.as_ref().is_none_or(|named| named == name)) {
            match kedger.read_journal(&name).await {
                Err(Error::Failed(failures)) => failures.iter().for_each(|failure| {
                    let cause = &failure.message;
                    let note = format!("note: {name} may be further than this state says: {cause}");
                    self.console.say(note);
                }),
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// The cluster that the command line or the environment names, if any.
    pub fn named(&self, positional: Option<&str>) -> Result<Option<String>, Failure> {
        let flag = self.globals.name.clone();
        if [flag.as_deref(), positional].contains(&Some("")) {
            return Err(
                Failure::permanent("the cluster's name is empty").help("is a variable unset?")
            );
        }
        match (flag.or_else(|| variable("KOPS_CLUSTER_NAME")), positional) {
            (Some(named), Some(positional)) if named != positional => {
                let failure =
                    Failure::permanent(format!("two clusters are named: {named} and {positional}"));
                Err(failure
                    .help("give one name: as an argument, with --name, or in KOPS_CLUSTER_NAME"))
            }
            (named, positional) => Ok(named.or(positional.map(str::to_owned))),
        }
    }

    /// Fails if manifests belong to a cluster other than the one in `--name`. With `destroys`, the
    /// name in the environment is checked too.
    pub fn agrees_with(&self, documents: &[Document], destroys: bool) -> Result<(), Failure> {
        let named = self
            .named(None)?
            .filter(|_| destroys || self.globals.name.is_some());
        let mut others = documents.iter().filter_map(Document::cluster_name);
        match named.and_then(|named| Some((others.find(|other| *other != named)?, named))) {
            Some((other, named)) => Err(Failure::permanent(format!(
                "the cluster {named} is named, and the manifests are of {other}"
            ))
            .help("leave out --name and KOPS_CLUSTER_NAME, or give other manifests")),
            None => Ok(()),
        }
    }

    /// For commands that make a cluster or lose data, which never guess.
    pub fn explicit(&self, positional: Option<&str>) -> Result<String, Failure> {
        self.named(positional)?.ok_or_else(unnamed)
    }

    /// The named cluster, or else the one that kubectl is pointed at.
    pub fn cluster(&self, positional: Option<&str>) -> Result<String, Error> {
        let name = match self.named(positional)? {
            Some(name) => name,
            None => self.current_cluster()?,
        };
        self.reaching(name)
    }

    /// The cluster that is named, for a command that loses data and may need its API.
    pub fn named_cluster(&self, positional: Option<&str>) -> Result<String, Error> {
        self.reaching(self.explicit(positional)?)
    }

    fn reaching(&self, name: String) -> Result<String, Error> {
        if self.globals.use_kubeconfig {
            self.use_kubeconfig(&kubeconfig::paths()?, &name)?;
        }
        Ok(name)
    }

    fn current_cluster(&self) -> Result<String, Error> {
        let name = kubeconfig::current_cluster(&kubeconfig::paths()?)?.ok_or_else(unnamed)?;
        self.console.say(format!(
            "Using {name}, the cluster of kubectl's current context."
        ));
        Ok(name)
    }

    /// A command for the operator to run next, on the same store.
    pub fn suggest(&self, words: &str, name: &str, flags: &str) -> String {
        let config = self.globals.config.as_ref().and_then(|it| it.to_str());
        let given = [("state", self.globals.state.as_deref()), ("config", config)];
        let state: String = (given.into_iter())
            .filter_map(|(flag, it)| Some(format!(" --{flag} {}", shlex::try_quote(it?).ok()?)))
            .collect();
        format!("kedger {words} --name {name}{state} {flags}")
            .trim_end()
            .to_owned()
    }

    /// Runs work that is safe to drop at any moment, until the user interrupts.
    pub async fn unless_interrupted<T, E: Into<Error>>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Error> {
        let outcome = self.interrupt.run_until_cancelled(work).await;
        outcome.ok_or(Error::Interrupted)?.map_err(Into::into)
    }

    /// Prints how to resume, if the outcome is an interruption.
    pub fn resumable<T>(&self, outcome: Result<T, Error>, command: &str) -> Result<T, Error> {
        if let Err(Error::Interrupted) = outcome {
            self.console.say(format!(
                "Interrupted. Nothing is lost; to continue, run\n  {command}"
            ));
        }
        outcome
    }
}

pub fn dependencies() -> Dependencies {
    Dependencies::new(kedger_providers::ALL)
}

fn unnamed() -> Failure {
    Failure::permanent("no cluster is named").help("give its name as an argument, or with --name")
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
