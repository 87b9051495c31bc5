# shellcheck shell=sh
# As on images whose keys are managed centrally.
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys/%u' >/etc/ssh/sshd_config.d/10-keys.conf
