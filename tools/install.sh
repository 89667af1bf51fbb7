#!/bin/sh
# Installs perch's static binary, man page and completions, once their checksum is right.
#
#   PERCH_PREFIX     where to; ~/.local by default
#   PERCH_DOWNLOADS  the address or folder that holds the release's files
set -eu

# tools/release fills this in, from `repository` in Cargo.toml.
published=

fail() {
  echo "perch was not installed: $*" >&2
  exit 1
}

fetch() {
  case $downloads in
    *://*) curl --fail --silent --show-error --location --output "$scratch/$1" "$downloads/$1" ;;
    *) cp "$downloads/$1" "$scratch/$1" ;;
  esac || fail "can't get $downloads/$1"
}

# All is in a function, so a script that arrives in part does nothing.
main() {
  downloads=${PERCH_DOWNLOADS:-$published}
  prefix=${PERCH_PREFIX:-$HOME/.local}
  [ -n "$downloads" ] || fail "set PERCH_DOWNLOADS to the address or folder of a release"
  case $(uname -sm) in
    'Linux x86_64') target=x86_64-unknown-linux-gnu ;;
    'Linux aarch64') target=aarch64-unknown-linux-gnu ;;
    *) fail "this script has no binary for $(uname -sm); unpack the zip on Windows, or use cargo install" ;;
  esac

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  fetch SHA256SUMS
  line=$(tr '\r' '\n' <"$scratch/SHA256SUMS" | sed 's/[[:space:]]*$//' |
    grep -E -m 1 "^[0-9a-f]{64}  perch-[0-9A-Za-z.+-]+-$target\.tar\.gz\$") ||
    fail "SHA256SUMS lists no archive for $target"
  archive=${line#*  }
  fetch "$archive"
  (cd "$scratch" && echo "$line" | sha256sum -c >/dev/null 2>&1) ||
    fail "$archive does not match its checksum, or there is no sha256sum; download it again"

  tar -C "$scratch" -xzf "$scratch/$archive"
  unpacked=$scratch/${archive%.tar.gz}
  mkdir -p "$prefix/bin" "$prefix/share" || fail "can't write in $prefix; set PERCH_PREFIX"
  cp -R "$unpacked/share/." "$prefix/share"
  # By a rename, which leaves a running perch and its sessions alone.
  cp "$unpacked/perch" "$prefix/bin/.perch.new"
  mv -f "$prefix/bin/.perch.new" "$prefix/bin/perch"

  echo "Installed $("$prefix/bin/perch" --version) in $prefix/bin."
  case :$PATH: in
    *":$prefix/bin:"*) ;;
    *) echo "Add that folder to your PATH." ;;
  esac
}

main
