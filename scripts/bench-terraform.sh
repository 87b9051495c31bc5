#!/bin/sh
# Inside the simulator: builds three rke2 control planes and two workers, and times an empty plan.
# usage: bench-terraform.sh PROVIDER SCRATCH
set -eu
provider=$1 scratch=$2 module=$PWD/terraform/modules/hcloud
export HOME="$scratch/home" CHECKPOINT_DISABLE=1 TF_VAR_hcloud_token="$HCLOUD_TOKEN"
unset TF_CLI_CONFIG_FILE
rm -rf "$HOME"
mkdir "$HOME"
cp -r "$module" "$HOME/cluster"
cd "$HOME/cluster"
cat >terraform.tfvars <<'END'
name       = "bench"
type       = "rke2"
masters    = { a = { type = "cx23", location = "fsn1" }, b = { type = "cx23", location = "fsn1" }, c = { type = "cx23", location = "fsn1" } }
node_pools = { pool = { type = "cx23", location = "fsn1", min_size = 2, max_size = 5 } }
END

# timed LABEL ARGUMENT...
timed() {
  label=$1
  shift
  : >"$KEDGER_SIM_REQUESTS"
  /usr/bin/time -o "$scratch/time" -f '%e %M' tofu "$@"
  printf 'OpenTofu 3+2: %s\t%s %s\n' "$label" "$(cat "$scratch/time")" "$(wc -l <"$KEDGER_SIM_REQUESTS")" >>"$scratch/terraform"
}

"$provider" install
tofu init
timed apply apply -auto-approve
timed 'plan, nothing to change' plan -detailed-exitcode
timed destroy destroy -auto-approve
