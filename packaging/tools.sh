# shellcheck shell=bash
# Shared by linux.sh and wine.sh. Tools are kept outside the checkout, so only the first build fetches them.

PACKAGING=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
TOOLS=${TRAUMA_SURVIVAL_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/trauma-survival-build}
export LC_ALL=C.UTF-8 PYTHONNOUSERSITE=1 PIP_ROOT_USER_ACTION=ignore
export CONDA_PKGS_DIRS=$TOOLS/conda  # the licence notices are read from here

command -v micromamba >/dev/null || { echo "The build needs micromamba on the path." >&2; exit 1; }

install_debian_packages() {
    local sudo=()
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        [ "$(id -u)" = 0 ] || sudo=(sudo)
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
    fi
}

create_conda_environment() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# install_if_stale DIRECTORY FUNCTION: recreate DIRECTORY with FUNCTION, unless it matches the current pins.
install_if_stale() {
    local pins
    pins=$(cat "$PACKAGING"/python-*.txt "$PACKAGING/requirements.txt")
    if [ "$(cat "$1/pins" 2>/dev/null)" != "$pins" ]; then
        rm -rf "$1"
        mkdir -p "$1"
        "$2"
        echo "$pins" >"$1/pins"
    fi
}
