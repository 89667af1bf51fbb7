# shellcheck shell=bash
# What tools/release and tools/test-platforms share. They run in the repository's top folder.

# Makes sure that Rust has its standard library for each target.
add_targets() {
  local target
  for target in "$@"; do
    [ -d "$(rustc --print target-libdir --target "$target")" ] || rustup target add "$target"
  done
}

# build PROFILE TARGET prints the binary's path. One for Linux needs no library at all.
build() {
  local profile=$1 target=$2 name=perch flags=("--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}/registry/src=crates")
  case $target in
    *-linux-*) flags+=(-Ctarget-feature=+crt-static) ;;
    *-windows-*) name=perch.exe ;;
  esac
  add_targets "$target" >&2 || return
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    cargo build --locked --profile "$profile" --target "$target" >&2 || return
  echo "${CARGO_TARGET_DIR:-$PWD/target}/$target/$profile/$name"
}
