#!/bin/sh
# tool NAME   prints the path of kubectl or crictl, and downloads it first if need be
# tool        does that for all of them
set -eu
# shellcheck source=/dev/null
. /etc/kedger/settings
set -a
# shellcheck source=/dev/null
. /etc/kedger/proxy
set +a
wanted=${1:-} own=/var/lib/kedger/tools

# tool NAME URL SUM [MEMBER]
# shellcheck disable=SC2317,SC2329
tool() {
  [ "${wanted:-$1}" = "$1" ] || return 0
  for program in "/usr/local/bin/$1" "$CACHE/$3/$1" "$own/$1-$3"; do
    [ ! -x "$program" ] || { echo "$program" && return; }
  done
  mkdir -p $own
  work=$(mktemp -d $own/.XXXXXX)
  trap 'rm -rf "$work"' EXIT
  curl -fsSL --connect-timeout 10 --retry 2 -o "$work/file" "$2"
  echo "$3  $work/file" | sha256sum -c --quiet >&2
  if [ $# = 4 ]; then tar -xOf "$work/file" "$4" >"$work/$1"; else mv "$work/file" "$work/$1"; fi
  chmod 755 "$work/$1"
  find $own -maxdepth 1 -name "$1-*" ! -name "$1-$3" -delete
  mv "$work/$1" "$program"
  rm -rf "$work"
  echo "$program"
}
# shellcheck source=/dev/null
. /etc/kedger/tools
