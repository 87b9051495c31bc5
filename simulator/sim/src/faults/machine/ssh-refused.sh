# shellcheck shell=sh
# A mistake in its configuration stops sshd from starting.
echo 'Ciphers blowfish-cbc' >/etc/ssh/sshd_config.d/10-ciphers.conf
