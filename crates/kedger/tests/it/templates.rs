//! `toolbox template`, and manifests from URLs.
