# shellcheck shell=bash
# What the scripts share: they run from the top of the repository and install what they lack.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS=$PWD/target/tools
export PATH="$TOOLS/bin:${CARGO_HOME:-$HOME/.cargo}/bin:$PATH:/usr/sbin:/sbin"

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Runs a command as root, in the caller's environment.
as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo -E env "HOME=$HOME" "PATH=$PATH" "$@"; fi
}

# Installs those of Debian's or Ubuntu's packages that are missing.
need_packages() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    say "this is neither Debian nor Ubuntu; see to it that you have the likes of: $*"
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  as_root apt-get -qq update
  # RUNLEVEL=1 keeps init scripts from starting a package's service. It does not bind systemd.
  as_root env DEBIAN_FRONTEND=noninteractive RUNLEVEL=1 \
    apt-get -qq -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  local wanted have
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  have=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || true
  [[ $(printf '%s\n' "$wanted" "${have:-0}" | sort -V | head -n 1) != "$wanted" ]] || return 0
  say "installing Rust $wanted"
  if ! command -v rustup >/dev/null; then
    curl -fsSL https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
  fi
  rustup toolchain install "$wanted" --profile minimal --component clippy,rustfmt
  export RUSTUP_TOOLCHAIN=$wanted
}

# What it takes to build kedger and to run the local cloud.
need_basics() {
  [[ $(uname -s) == Linux ]] || die "local clusters need Linux; run this in a Linux virtual machine"
  need_packages build-essential ca-certificates curl debian-archive-keyring iproute2 kmod mmdebstrap nftables runc
  need_rust
}

# Puts micromamba on this script's PATH.
need_micromamba() {
  ! command -v micromamba >/dev/null || return 0
  PATH=$PATH:$TOOLS/micromamba.d
  ! command -v micromamba >/dev/null || return 0
  local platform
  platform=linux-$(uname -m | sed s/x86_//)
  curl -fsSL --create-dirs -o "$TOOLS/micromamba.d/micromamba" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform"
  chmod +x "$TOOLS/micromamba.d/micromamba"
}

# need_conda PACKAGE[==VERSION] PROGRAM: installs a program from conda-forge.
need_conda() {
  need_micromamba
  [[ ! -x $TOOLS/bin/$2 ]] || return 0
  say "installing $2"
  mkdir -p "$TOOLS/bin"
  micromamba create --quiet --yes --channel conda-forge --prefix "$TOOLS/${1%%=*}" "$1" >/dev/null
  ln -sf "../${1%%=*}/bin/$2" "$TOOLS/bin/$2"
}

# Takes promtool out of Debian's package, since installing that may start a server.
need_promtool() {
  [[ ! -x $TOOLS/bin/promtool ]] || return 0
  say "installing promtool"
  as_root apt-get -qq update
  mkdir -p "$TOOLS/promtool" "$TOOLS/bin"
  (
    cd "$TOOLS/promtool"
    # It has had a package of its own since Debian 13.
    apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus
    dpkg-deb -x ./*.deb .
  )
  mv "$TOOLS/promtool/usr/bin/promtool" "$TOOLS/bin"
  rm -r "$TOOLS/promtool"
}

# need_python REQUIREMENT: installs a Python package in target/tools/venv.
need_python() {
  if [[ ! -x $TOOLS/venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    python3 -m venv "$TOOLS/venv"
  fi
  "$TOOLS/venv/bin/pip" install --quiet --disable-pip-version-check "$1"
}

# fill_cache KEDGER [FLAG]...: runs `kedger mirror`, and takes kubectl from what it fetched.
fill_cache() {
  local kedger=$1 kubectl
  shift
  kubectl=$("$kedger" mirror "$@" | awk '$1 ~ /\/kubectl$/ { print $2, $1 }' | sort -V | tail -n 1)
  install -D -m 755 "${XDG_CACHE_HOME:-$HOME/.cache}/kedger/mirror/${kubectl#* }" "$TOOLS/bin/kubectl"
}
