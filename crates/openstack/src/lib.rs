//! OpenStack: a cluster's network, security groups, balancer, servers and volumes in one project.
//!
//! Nothing here knows what runs on a server.
