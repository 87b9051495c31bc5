#!/bin/sh
# Brings the operator's files, sysctls and hooks into effect, and removes those that are dropped.
# shellcheck source-path=SCRIPTDIR source=../setup/scripts/common.sh
# shellcheck disable=SC2317,SC2329
. /usr/local/lib/kedger/common

LIST=/etc/kedger/fittings UNITS=/etc/systemd/system OWN=$STATE/fitted STARTED=$STATE/started
[ -e $LIST ] || exit 0

mkdir -p "$STARTED"
touch "$OWN"
: >"$OWN.next"
: >"$OWN.kept"
systemctl daemon-reload

own() { printf '%s\n' "$1" >>"$OWN.next"; }

# A file asset may take the place of a file that was ours.
keep() { printf '%s\n' "$1" >>"$OWN.kept"; }

# A service reads its drop-ins as it starts. Those of Kubernetes are stopped by now, and kedger's own
# would end this set-up.
restart() {
  case $1 in kedger-* | *@.service) ;; *) systemctl try-restart --no-block "$1" 2>/dev/null || true ;; esac
}

# drop_in FILE UNIT
drop_in() {
  own "$1"
  copy=$STARTED/$2.${1##*/}
  ! cmp -s "$1" "$copy" || return 0
  restart "$2"
  cp -p "$1" "$copy"
}

# decode SOURCE TARGET MODE
decode() {
  mkdir -p "${2%/*}"
  (umask 077 && base64 -d "$1" >"$2.next")
  chmod "$3" "$2.next"
  mv -f "$2.next" "$2"
}

# A container has only its network's settings to itself.
tune() {
  if [ "${1%%/*}" != net ] && systemd-detect-virt -qc; then
    report running "its host's kernel is not tuned: $1"
  elif ! said=$({ printf '%s\n' "$2" >"/proc/sys/$1"; } 2>&1); then
    fail "its kernel does not take the sysctl $1" "$said" "correct sysctlParameters"
  fi
}

shun() { systemctl -q disable --now "$1" || true; }

# It is only queued, since it may wait for what later stages start.
hook() {
  ! cmp -s "$UNITS/$1" "$STARTED/$1" || return 0
  if grep -q '^\[Install\]' "$UNITS/$1"; then set -- "$1" enable; else set -- "$1" add-wants multi-user.target; fi
  unit=$1
  shift
  said=$(systemctl -q "$@" "$unit" 2>&1 && systemctl restart --no-block "$unit" 2>&1) ||
    fail "its hook $unit cannot be started" "$said" "correct it under hooks"
  cp -p "$UNITS/$unit" "$STARTED/$unit"
}

# shellcheck source=/dev/null
. $LIST

grep -vxF -f "$OWN.next" -f "$OWN.kept" "$OWN" | while read -r file; do
  if [ "${file%/*}" = $UNITS ]; then
    shun "${file##*/}"
    rm -f "$STARTED/${file##*/}"
  fi
  rm -f "$file"
  case $file in "$UNITS"/*.service.d/*)
    unit=${file#"$UNITS"/} && unit=${unit%%.d/*}
    rm -f "$STARTED/$unit.${file##*/}"
    systemctl daemon-reload
    restart "$unit"
    ;;
  esac
done
mv "$OWN.next" "$OWN"
