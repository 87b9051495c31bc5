#!/bin/sh
# reissue.sh END AUTHORITY: signs anew, to end at END, what a control plane has from an authority.
# END is as `date -d` takes it, and AUTHORITY is a certificate and its key.
set -eu
end=$(date -u -d "$1" +%Y%m%d%H%M%SZ)
start=$(date -u -d '1 year ago' +%Y%m%d%H%M%SZ)
printf '%s\n' "$2" >/run/authority.pem
name=$(openssl x509 -noout -subject_hash -in /run/authority.pem)
for file in /etc/kubernetes/pki/*.pem; do
  [ "$(openssl x509 -noout -issuer_hash -in "$file" 2>/dev/null)" = "$name" ] || continue
  [ "$(openssl x509 -noout -subject_hash -in "$file")" != "$name" ] || continue
  certificate=$(openssl x509 -in "$file" -CA /run/authority.pem -not_before "$start" -not_after "$end")
  key=$(sed -n '/BEGIN.*PRIVATE KEY/,$p' "$file")
  printf '%s\n' "$certificate" "$key" >"$file"
  echo "$file"
done
rm /run/authority.pem
