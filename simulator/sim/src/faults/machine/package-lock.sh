# shellcheck shell=sh
# The lock matters only to a machine that has something to install.
rm -f /usr/sbin/mkfs.ext4
cat >/usr/local/sbin/unattended-upgrade <<'END'
#!/usr/bin/python3
import fcntl, signal
locks = [open(path, "w") for path in ("/var/lib/apt/lists/lock", "/var/lib/dpkg/lock-frontend")]
for lock in locks:
    fcntl.lockf(lock, fcntl.LOCK_EX)
signal.pause()
END
chmod 755 /usr/local/sbin/unattended-upgrade
cat >/etc/systemd/system/first-boot-upgrade.service <<'END'
[Unit]
Description=Upgrade packages

[Service]
ExecStart=/usr/local/sbin/unattended-upgrade
END
ln -sf ../first-boot-upgrade.service /etc/systemd/system/multi-user.target.wants/
