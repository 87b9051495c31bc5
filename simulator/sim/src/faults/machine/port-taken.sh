# shellcheck shell=sh
# As on an image that comes with an application.
mkdir -p /var/www
cat >/etc/systemd/system/httpd@.service <<'END'
[Unit]
Description=Web server on port %i

[Service]
ExecStart=/usr/bin/busybox httpd -f -p %i -h /var/www
END
for port in 443 6443; do
    ln -sf ../httpd@.service "/etc/systemd/system/multi-user.target.wants/httpd@$port.service"
done
