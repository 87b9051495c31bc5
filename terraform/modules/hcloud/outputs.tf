output "host" {
  description = "The API's URL"
  value       = kedger_cluster.this.host
}

output "ca_crt" {
  description = "The certificates by which to trust it, as PEM"
  value       = kedger_cluster.this.ca_crt
}

output "token" {
  description = "A bearer token with every right, valid until token_version changes"
  value       = kedger_cluster.this.token
  sensitive   = true
}

output "kubeconfig" {
  description = "A kubeconfig with that token"
  value       = kedger_cluster.this.kubeconfig
  sensitive   = true
}

output "client_crt" {
  description = "With servers, an administrator's certificate, as PEM"
  value       = kedger_cluster.this.client_crt
  sensitive   = true
}

output "client_key" {
  description = "Its private key, as PEM"
  value       = kedger_cluster.this.client_key
  sensitive   = true
}
