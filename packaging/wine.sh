#!/usr/bin/env bash
# Build the Windows artifacts into dist/ and smoke-test them, under Wine on Debian 12.
set -euo pipefail
# shellcheck source=packaging/tools.sh
source "$(dirname "$0")/tools.sh"
PYTHON_HOME=$TOOLS/wine/python
export WINEPREFIX=$TOOLS/wine/prefix WINEARCH=win64 WINEDEBUG=-all
export WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase,mscms=n,b"
export WINEPATH="Z:$PYTHON_HOME;Z:$PYTHON_HOME/Library/bin"

install_python() {
    create_conda_environment "$PYTHON_HOME" --platform win-64 --file "$PACKAGING/python-windows.txt"
    rm -rf "${PYTHON_HOME:?}"/{lib,bin,DLLs/_wmi.pyd}  # Linux directories, and a module that Wine cannot load
    python3 -m pip install --quiet --no-deps --no-compile --only-binary :all: --platform win_amd64 \
        --python-version 3.14 --target "$PYTHON_HOME/Lib/site-packages" -r "$PACKAGING/requirements.txt"
}

# Four libraries that Windows has and Wine 8 lacks. They go into Wine's system32, never into a build.
install_missing_dlls() {
    local system=$WINEPREFIX/drive_c/windows/system32 icu=$TOOLS/wine/icu
    cp --remove-destination "$PYTHON_HOME/ucrtbase.dll" "$system"

    create_conda_environment "$icu" --platform win-64 icu==78.3
    cp "$icu"/Library/bin/icu{uc,dt}78.dll "$system"
    x86_64-w64-mingw32-objdump -p "$PYTHON_HOME/Lib/site-packages/PySide6/Qt6Core.dll" |
        grep -oiE '\bucnv_\w+' | sort -u | sed 's/.*/& = icuuc78.&_78/; 1i EXPORTS' >"$icu/icuuc.def"
    x86_64-w64-mingw32-ld -shared -e 0 "$icu/icuuc.def" -o "$system/icuuc.dll"

    x86_64-w64-mingw32-as "$PACKAGING/windows/wine-mscms.s" -o "$icu/mscms.o"
    x86_64-w64-mingw32-ld -shared -e 0 --export-all-symbols "$icu/mscms.o" -o "$system/mscms.dll"

    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$icu/random.def"
    x86_64-w64-mingw32-ld -shared -e 0 "$icu/random.def" -o "$system/bcryptprimitives.dll"
}

install_wine() {
    install_python
    wine wineboot --init
    wine winecfg -v win10
    wineserver --wait
    install_missing_dlls
}

# Python under Wine needs pipes for its standard streams.
run_windows_python() {
    wine "$PYTHON_HOME/python.exe" -u "Z:$PACKAGING/$1" </dev/null 2>&1 | cat
}

if [ "${1:-}" != --has-display ]; then
    install_debian_packages wine wine64 xvfb xauth nsis binutils-mingw-w64-x86-64 python3-pip
    exec xvfb-run -a -s "-screen 0 1440x900x24" bash "$0" --has-display
fi
trap 'wineserver --kill || true' EXIT  # affects only WINEPREFIX
install_if_stale "$TOOLS/wine" install_wine

run_windows_python build.py
makensis -V2 -DWINE "$PACKAGING/windows/installer.nsi"
run_windows_python checksums.py
run_windows_python smoke.py
