"""kedger-sim's STAND-IN for k3s and rke2. It holds none of their software.

It reads their configuration, keeps their rules, and starts real etcd, Kubernetes and containerd.
It knows nothing of whoever installs it.
"""
