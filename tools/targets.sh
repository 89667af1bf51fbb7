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
  # These save memory and starting time, and have been tried only on x86-64. The short table of
  # relocations needs version 2.36 of the C library.
  if [[ $target == x86_64-*-linux-* && ! $(getconf GNU_LIBC_VERSION) < "glibc 2.36" ]]; then
    flags+=(-Csymbol-mangling-version=v0 "-Clink-arg=-Wl,-T,$PWD/tools/rare-code.ld")
    flags+=("-Clink-arg=-Wl,-z,pack-relative-relocs")
  fi
  add_targets "$target" >&2 || return
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
  CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    cargo build --locked --profile "$profile" --target "$target" >&2 || return
  echo "${CARGO_TARGET_DIR:-$PWD/target}/$target/$profile/$name"
}
