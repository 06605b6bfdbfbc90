# shellcheck shell=bash
# Sourced by the other scripts: leaves a new enough Node on PATH, the packages installed and dist/ current.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export CLOUDFLARE_CF_FETCH_ENABLED=false WRANGLER_SEND_METRICS=false WRANGLER_HIDE_BANNER=true

say() { echo "iop: $*" >&2; }

# conda_install FOLDER SPEC: fails when micromamba is missing.
conda_install() {
  command -v micromamba >/dev/null || return 1
  say "installing $2 from conda-forge into .cache/$1"
  micromamba create -y -q -p "$root/.cache/$1" -c conda-forge "$2" >&2
}

node_is_new_enough() {
  [[ $(node --version 2>/dev/null) =~ ^v([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] > 22 || (BASH_REMATCH[1] == 22 && BASH_REMATCH[2] >= 19)))
}

if ! node_is_new_enough; then
  if [ ! -x "$root/.cache/node/bin/node" ] && ! conda_install node 'nodejs=24'; then
    say "Node 22.19 or later is needed. Install it from https://nodejs.org, or install micromamba, and run this again."
    exit 1
  fi
  export PATH="$root/.cache/node/bin:$PATH"
fi

if ! cmp -s "$root/package-lock.json" "$root/node_modules/.installed-lock"; then
  say "installing npm packages"
  (cd "$root" && npm ci --include=dev --ignore-scripts --loglevel=error >&2)
  cp "$root/package-lock.json" "$root/node_modules/.installed-lock"
fi

if [ ! -f "$root/dist/.built" ] ||
  [ -n "$(cd "$root" && find src wrangler.toml package-lock.json scripts/build.mjs -newer dist/.built -print -quit)" ]; then
  say "building"
  node "$root/scripts/build.mjs" >&2
fi
