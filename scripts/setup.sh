# shellcheck shell=bash
# Sourced by the other scripts: leaves a new enough Node on PATH, the packages installed and dist/ current.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export CLOUDFLARE_CF_FETCH_ENABLED=false WRANGLER_SEND_METRICS=false WRANGLER_HIDE_BANNER=true

say() { echo "iop: $*" >&2; }

# take_lock PATH: a lock is a symlink to its holder's process id, since making one is atomic everywhere and macOS has
# no flock.
take_lock() {
  local holder waiting=
  until ln -s $$ "$1" 2>/dev/null; do
    [ -w "$root" ] || { say "$root must be writable to set it up" && exit 1; }
    holder=$(readlink "$1") || continue
    if [ "$holder" != $$ ] && kill -0 "$holder" 2>/dev/null; then
      [ -n "$waiting" ] || say "waiting for process $holder to finish setting up"
      waiting=1
      sleep 0.2
    else
      # If two cleared a dead holder's lock at once, the slower would remove the lock that the faster had just taken.
      take_lock "$1-clearing"
      [ "$(readlink "$1")" != "$holder" ] || rm -f "$1"
      rm -f "$1-clearing"
    fi
  done
}

# exclusively COMMAND...: runs it while no other script sets up this checkout.
exclusively() (
  take_lock "$root/.setup-lock"
  trap 'rm -f "$root/.setup-lock"' EXIT
  "$@" >&2 </dev/null
)

# conda_has FOLDER PACKAGE: conda writes this record once the package's last file is in place.
conda_has() { compgen -G "$root/.cache/$1/conda-meta/$2-[0-9]*.json" >/dev/null; }

conda_create() {
  conda_has "$1" "${2%%=*}" && return
  say "installing $2 from conda-forge into .cache/$1"
  rm -rf "${root:?}/.cache/$1"
  micromamba create -y -q -p "$root/.cache/$1" -c conda-forge "$2"
}

# conda_install FOLDER SPEC: fails when the package is not there and micromamba is missing.
conda_install() {
  conda_has "$1" "${2%%=*}" || { command -v micromamba >/dev/null && exclusively conda_create "$@"; }
}

node_is_new_enough() {
  [[ $(node --version 2>/dev/null) =~ ^v([0-9]+)\.([0-9]+) ]] &&
    ((BASH_REMATCH[1] > 22 || (BASH_REMATCH[1] == 22 && BASH_REMATCH[2] >= 19)))
}

packages_are_current() { cmp -s "$root/package-lock.json" "$root/node_modules/.installed-lock"; }

build_is_current() {
  [ -f "$root/dist/.built" ] &&
    [ -z "$(cd "$root" && find src wrangler.toml package*.json scripts/build.mjs -newer dist/.built -print -quit)" ]
}

install_and_build() {
  cd "$root" || return
  if ! packages_are_current; then
    say "installing npm packages"
    npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
    cp package-lock.json node_modules/.installed-lock
  fi
  if ! build_is_current; then
    say "building"
    node scripts/build.mjs
  fi
}

if ! node_is_new_enough; then
  if ! conda_install node 'nodejs=24'; then
    say "Node 22.19 or later is needed. Install it from https://nodejs.org, or install micromamba, and run this again."
    exit 1
  fi
  export PATH="$root/.cache/node/bin:$PATH"
fi

if ! packages_are_current || ! build_is_current; then
  exclusively install_and_build
fi
