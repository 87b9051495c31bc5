//! The calls of protocol 6, each turned into one of a [`Resource`].

use kedger_engine::CancellationToken;
use tonic::Status;

use super::messages::{
    ApplyResponse, AttributePath, ChangeRequest, DynamicValue, ImportRequest, ImportResponse,
    Imported, PlanResponse, ReadRequest, SchemaResponse, StateResponse, UpgradeRequest,
    ValidateRequest, ValidateResponse,
};
use super::schema::{VERSION, schema};
use super::{Call, Change, Diagnostic, Object, Resource};

/// Terraform plans a replacement as an update and then as a creation, and passes the first plan's
/// private data to the second.
const EXISTS: &[u8] = b"exists";
/// The same as a main thread's stack, since the operations' futures are large.
const STACK_BYTES: usize = 8 << 20;

pub struct Provider {
    resources: &'static [&'static dyn Resource],
    /// Cancels the work in progress.
    pub interrupt: CancellationToken,
    /// Ends the process, once all requests are answered.
    pub end: CancellationToken,
}

impl Provider {
    pub fn new(resources: &'static [&'static dyn Resource]) -> Self {
        Self {
            resources,
            interrupt: CancellationToken::new(),
            end: CancellationToken::new(),
        }
    }

    /// The provider itself has no settings, so that no configuration needs a block for it.
    pub fn schemas(&self) -> SchemaResponse {
        let of = |one: &&dyn Resource| {
            let own = schema(one.description(), one.attributes());
            (one.name().to_owned(), own)
        };
        SchemaResponse {
            provider: Some(schema(env!("CARGO_PKG_DESCRIPTION"), &[])),
            resource_schemas: self.resources.iter().map(of).collect(),
        }
    }

    pub fn validate(&self, request: ValidateRequest) -> Result<ValidateResponse, Status> {
        let (resource, call) = self.begin(&request.type_name)?;
        resource.validate(&call, &decode(request.config)?.unwrap_or_default());
        Ok(ValidateResponse {
            diagnostics: call.diagnostics(),
        })
    }

    pub fn upgrade(&self, request: UpgradeRequest) -> Result<StateResponse, Status> {
        let (resource, call) = self.begin(&request.type_name)?;
        if request.version > VERSION {
            let summary = format!("a newer provider wrote this {}", resource.name());
            call.tell(Diagnostic::error(summary, "Install that one."));
        }
        let stored = request.raw_state.map(|raw| DynamicValue {
            json: raw.json,
            msgpack: Vec::new(),
        });
        Ok(StateResponse {
            state: encode(resource, decode(stored)?),
            diagnostics: call.diagnostics(),
        })
    }

    pub async fn read(&self, request: ReadRequest) -> Result<StateResponse, Status> {
        let (resource, call) = self.begin(&request.type_name)?;
        let state = decode(request.current_state)?;
        let reading = async move |call: &Call| resource.read(call, state?).await;
        Ok(StateResponse {
            state: encode(resource, apart(&call, reading).await?),
            diagnostics: call.diagnostics(),
        })
    }

    pub async fn plan(&self, request: ChangeRequest) -> Result<PlanResponse, Status> {
        let (resource, call) = self.begin(&request.type_name)?;
        let prior = decode(request.prior_state)?;
        let Some(mut proposed) = decode(request.next_state)? else {
            return Ok(PlanResponse {
                planned_state: encode(resource, None),
                ..PlanResponse::default()
            });
        };
        let exists = prior.is_some();
        let computed = resource.attributes().iter().filter(|one| one.is_computed());
        for attribute in computed.filter(|_| !exists) {
            proposed.set_unknown(attribute.name);
        }
        let change = Change {
            is_successor: !exists && request.private == EXISTS,
            prior,
            proposed,
        };
        let planning = async move |call: &Call| resource.plan(call, change).await;
        let planned = apart(&call, planning).await?;
        Ok(PlanResponse {
            planned_state: encode(resource, Some(planned.state)),
            requires_replace: Vec::from_iter(planned.replaced_for.map(AttributePath::to)),
            planned_private: if exists { EXISTS.into() } else { Vec::new() },
            diagnostics: call.diagnostics(),
        })
    }

    pub async fn apply(&self, request: ChangeRequest) -> Result<ApplyResponse, Status> {
        let (resource, call) = self.begin(&request.type_name)?;
        let states = (decode(request.prior_state)?, decode(request.next_state)?);
        let applying = async move |call: &Call| match states {
            (None, Some(planned)) => resource.create(call, planned).await,
            (Some(prior), Some(planned)) => Some(resource.update(call, prior, planned).await),
            (Some(prior), None) => resource.delete(call, prior).await,
            (None, None) => None,
        };
        let mut state = apart(&call, applying).await?;
        state.iter_mut().for_each(Object::settle);
        Ok(ApplyResponse {
            new_state: encode(resource, state),
            diagnostics: call.diagnostics(),
        })
    }

    pub async fn import(&self, request: ImportRequest) -> Result<ImportResponse, Status> {
        let ImportRequest { type_name, id } = request;
        let (resource, call) = self.begin(&type_name)?;
        let importing = async move |call: &Call| resource.import(call, &id).await;
        let imported = apart(&call, importing).await?.map(|state| Imported {
            type_name,
            state: encode(resource, Some(state)),
        });
        Ok(ImportResponse {
            imported_resources: Vec::from_iter(imported),
            diagnostics: call.diagnostics(),
        })
    }

    fn begin(&self, name: &str) -> Result<(&'static dyn Resource, Call), Status> {
        let resource = self.resources.iter().find(|one| one.name() == name);
        let unknown = || Status::invalid_argument(format!("there is no resource {name}"));
        let call = Call::new(self.interrupt.clone());
        Ok((*resource.ok_or_else(unknown)?, call))
    }
}

/// Runs `work` on its own thread, so that clusters are built in parallel, and a request to stop
/// is still handled meanwhile.
async fn apart<T: Send + 'static>(
    call: &Call,
    work: impl AsyncFnOnce(&Call) -> T + Send + 'static,
) -> Result<T, Status> {
    let (call, (sender, receiver)) = (call.clone(), tokio::sync::oneshot::channel());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || {
        // The receiver is gone if Terraform has disconnected.
        _ = sender.send(runtime.block_on(work(&call)));
        runtime.shutdown_background();
    })?;
    let crashed = |_| Status::internal("the provider has crashed; the next run continues");
    receiver.await.map_err(crashed)
}

fn decode(value: Option<DynamicValue>) -> Result<Option<Object>, Status> {
    Object::decode(value).map_err(|_| Status::invalid_argument("a resource cannot be decoded"))
}

fn encode(resource: &dyn Resource, object: Option<Object>) -> Option<DynamicValue> {
    Some(Object::encode(object.as_ref(), resource.attributes()))
}
