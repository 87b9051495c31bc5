//! kedger as a provider for Terraform and OpenTofu.
