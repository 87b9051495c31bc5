//! The channels of k3s and rke2: a redirect upstream, and a small file in a mirror.

use std::path::Path;

use kedger_release::Product;
use semver::Version;

use crate::folder::Folder;
use crate::sources::Sources;
use crate::{Error, Location, Report, Result, checksum, fetch, http, validate};

const LARGEST_FILE: usize = 1 << 10;

pub(crate) async fn look_up(
    sources: &Sources,
    mirror: Option<&Location>,
    product: Product,
    channel: &str,
) -> Result<Version> {
    check_name(product, channel)?;
    match mirror {
        Some(mirror) => in_mirror(sources, mirror, product, channel).await,
        None => at_upstream(sources, product, channel).await,
    }
}

async fn in_mirror(
    sources: &Sources,
    mirror: &Location,
    product: Product,
    channel: &str,
) -> Result<Version> {
    let address = mirror.join(&product.channel_path(channel));
    match fetch::at_most(&sources.http, &address, LARGEST_FILE).await {
        Ok(bytes) => version(product, &String::from_utf8_lossy(&bytes))
            .ok_or_else(|| Error::unusable(&address, format!("it holds no version of {product}"))),
        Err(Error::NotFound { .. }) => Err(Error::NoChannel {
            mirror: mirror.to_string(),
            product,
            channel: channel.to_owned(),
        }),
        Err(error) => Err(error),
    }
}

async fn at_upstream(sources: &Sources, product: Product, channel: &str) -> Result<Version> {
    let url = sources.official(&product.channel_url(channel))?;
    let attempt = || async {
        let response = http::send(sources.http.get(&url)?, &url).await?;
        // The address contains the version, so it does not matter whether the page there is served.
        let last = checksum::base_name(response.url().path()).replace("%2b", "%2B");
        if let Some(version) = version(product, &last.replace("%2B", "+")) {
            return Ok(version);
        }
        match http::successful(response, &url) {
            Ok(_) | Err(Error::NotFound { .. }) => Err(unknown(product, channel)),
            Err(error) => Err(error),
        }
    };
    sources.http.retry(attempt).await
}

pub(crate) async fn store(
    sources: &Sources,
    root: &Path,
    (product, channel): (Product, &str),
    version: &Version,
    report: &Report,
) -> Result<()> {
    check_name(product, channel)?;
    let folder = Folder::open(sources, root, report).await?;
    let text = format!("v{version}\n");
    folder
        .write(&product.channel_path(channel), text.as_bytes())
        .await
}

fn version(product: Product, text: &str) -> Option<Version> {
    let version = Version::parse(text.trim().trim_start_matches('v')).ok()?;
    (Product::of(&version) == Some(product)).then_some(version)
}

/// The name becomes part of a path.
fn check_name(product: Product, channel: &str) -> Result<()> {
    match validate::is_name(channel) {
        true => Ok(()),
        false => Err(unknown(product, channel)),
    }
}

fn unknown(product: Product, channel: &str) -> Error {
    Error::UnknownChannel {
        product,
        channel: channel.to_owned(),
    }
}
