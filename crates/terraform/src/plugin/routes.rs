//! The gRPC methods that are served.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use http::{Request, Response};
use prost::Message;
use tonic::Status;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use super::messages::{Empty, HealthResponse};
use super::provider::Provider;

/// As much as Terraform itself sends. A large cluster's state is beyond gRPC's usual limit.
const LARGEST_MESSAGE: usize = 256 << 20;

/// Terraform accepts "unimplemented" from every optional method, such as the streams
/// of a plug-in's output.
pub async fn route(
    provider: Arc<Provider>,
    request: Request<Body>,
) -> Result<Response<Body>, Infallible> {
    let (provider, path) = (&*provider, request.uri().path().to_owned());
    let nothing = || ready(Ok(Empty {}));
    Ok(match path.trim_start_matches("/tfplugin6.Provider/") {
        "GetProviderSchema" => unary(request, |Empty {}| ready(Ok(provider.schemas()))).await,
        "ValidateProviderConfig" | "ConfigureProvider" | "GetFunctions" => {
            unary(request, |Empty {}| nothing()).await
        }
        "ValidateResourceConfig" => unary(request, |it| ready(provider.validate(it))).await,
        "UpgradeResourceState" => unary(request, |it| ready(provider.upgrade(it))).await,
        "ReadResource" => unary(request, |it| provider.read(it)).await,
        "PlanResourceChange" => unary(request, |it| provider.plan(it)).await,
        "ApplyResourceChange" => unary(request, |it| provider.apply(it)).await,
        "ImportResourceState" => unary(request, |it| provider.import(it)).await,
        "StopProvider" => {
            provider.interrupt.cancel();
            unary(request, |Empty {}| nothing()).await
        }
        "/plugin.GRPCController/Shutdown" => {
            provider.interrupt.cancel();
            provider.end.cancel();
            unary(request, |Empty {}| nothing()).await
        }
        "/grpc.health.v1.Health/Check" => {
            unary(request, |Empty {}| ready(Ok(HealthResponse::SERVING))).await
        }
        _ => Status::unimplemented(path).into_http(),
    })
}

async fn unary<Q, A, F>(request: Request<Body>, answer: impl Fn(Q) -> F) -> Response<Body>
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Result<A, Status>>,
{
    let service = tower::service_fn(|request: tonic::Request<Q>| {
        let answering = answer(request.into_inner());
        async { answering.await.map(tonic::Response::new) }
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(LARGEST_MESSAGE);
    grpc.unary(service, request).await
}
