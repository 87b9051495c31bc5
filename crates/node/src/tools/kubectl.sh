#!/bin/sh
# kubectl, as an administrator of this machine's own API server, unless the caller has a kubeconfig.
set -eu
program=$(/usr/local/lib/kedger/tool kubectl)
if [ -n "${KUBECONFIG:-}" ] || [ -e "${HOME:-}/.kube/config" ]; then exec "$program" "$@"; fi
[ "$(id -u)" = 0 ] || { echo "run it with sudo" >&2 && exit 1; }
# shellcheck source=/dev/null
. /etc/kedger/settings
[ -z "${PRODUCT:-}" ] || KUBECONFIG=/etc/rancher/$PRODUCT/$PRODUCT.yaml exec "$program" "$@"

# The certificate is made now, so that it follows the CA, and no lasting one lies on the disk.
pki=/etc/kubernetes/pki admin=/run/kedger/admin
(
  umask 077
  openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 \
    -CA $pki/ca.pem -subj "/O=system:masters/CN=root@$(uname -n | cut -c 1-59)" \
    -addext extendedKeyUsage=clientAuth -keyout $admin.$$.key -out $admin.$$.crt 2>/dev/null
  cat $admin.$$.crt $admin.$$.key >$admin.$$ && mv $admin.$$ $admin.pem
  rm $admin.$$.crt $admin.$$.key
  sed "s,/var/lib/kubelet/pki/kubelet-client-current.pem,$admin.pem," /etc/kubernetes/kubelet.kubeconfig >$admin.$$
  mv $admin.$$ $admin.kubeconfig
)
KUBECONFIG=$admin.kubeconfig exec "$program" "$@"
