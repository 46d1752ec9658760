#!/bin/sh
# Add the program in this directory to your applications menu. Run it again if you move the directory.
set -eu
program_directory=$(cd "$(dirname "$0")" && pwd)
menu_directory=${XDG_DATA_HOME:-$HOME/.local/share}/applications
# A desktop entry escapes these characters within quotes, and then each backslash again.
quoted=$(printf %s "$program_directory" | sed 's/["`$\\]/\\&/g; s/\\/\\\\/g; s/%/%%/g')
mkdir -p "$menu_directory"
{
    grep -v -e ^Exec= -e ^Icon= "$program_directory/trauma-survival.desktop"
    printf 'Exec="%s/trauma-survival"\nIcon=%s/trauma-survival.png\n' "$quoted" "$program_directory"
} >"$menu_directory/trauma-survival.desktop"
echo "Wrote $menu_directory/trauma-survival.desktop. Delete it to remove the entry."
