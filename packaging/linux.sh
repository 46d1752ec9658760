#!/usr/bin/env bash
# Build the Linux archive into dist/ and smoke-test it, on Debian or Ubuntu.
set -euo pipefail
# shellcheck source=packaging/tools.sh
source "$(dirname "$0")/tools.sh"
PYTHON=$TOOLS/linux/python/bin/python

# conda-forge's Python runs on an older glibc than one built on this system would.
install_python() {
    create_conda_environment "$TOOLS/linux/python" --file "$PACKAGING/python-linux.txt" pip
    "$PYTHON" -m pip install --quiet --no-deps --only-binary :all: -r "$PACKAGING/requirements.txt"
}

install_debian_packages binutils libdeflate-tools xvfb xauth \
    libdbus-1-3 libegl1 libfontconfig1 libgl1 \
    libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxkbcommon-x11-0 libglib2.0-bin
install_if_stale "$TOOLS/linux" install_python

"$PYTHON" "$PACKAGING/build.py"
"$PYTHON" "$PACKAGING/checksums.py"
xvfb-run -a -s "-screen 0 1440x900x24" "$PYTHON" "$PACKAGING/smoke.py"
