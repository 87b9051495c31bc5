output "network_id" {
  description = "The network's ID, once servers can join it"
  value       = hcloud_network.this.id
  depends_on  = [hcloud_network_subnet.this, hcloud_network_route.this]
}

output "subnet_ids" {
  description = "The subnets' IDs, by their keys"
  value       = { for key, subnet in hcloud_network_subnet.this : key => subnet.id }
}
