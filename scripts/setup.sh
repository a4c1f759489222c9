# Sourced by the other scripts, from the repository's root.

say() { echo "vktrace: $*" >&2; }
fail() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }

is_root() { [ "$(id -u)" = 0 ]; }
as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

# need_root COMMAND: unless as_root will work, stops with COMMAND for someone who has the right.
need_root() {
    is_root || { has sudo && sudo true; } ||
        fail "That needs root. Have root run this, then try again:
  $1"
}

# need PACKAGE[:COMMAND]...: notes each package that is absent, unless its command is there.
missing=
need() {
    for each; do
        package=${each%:*}
        [ "$package" != "$each" ] && has "${each#*:}" && continue
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
}

install_missing() {
    [ -n "$missing" ] || return 0
    has apt-get || fail "This script is for Debian and Ubuntu, where it would install:$missing"
    say "Installing system packages:$missing"
    need_root "apt-get update && apt-get install --no-install-recommends$missing"
    as_root apt-get update -qq || say "Going on with the package lists at hand."
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends $missing >/dev/null
    missing=
}

# Installs the packages noted so far, then makes and enters .venv.
enter_venv() {
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv
    install_missing
    if ! .venv/bin/pip --version >/dev/null 2>&1; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
            fail "python3 is older than 3.10. Put a newer one first on PATH."
        python3 -m venv --clear .venv
    fi
    export PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
}

# The same, with what it takes to compile and run the layer.
set_up() {
    need gcc:cc libc6-dev libvulkan1
    enter_venv
}
