# Prints a shell's state: its folder, its exports, an empty entry, then code that restores the rest.
# Entries end with a NUL. Runs in bash and zsh. Completion functions, which start with one
# underscore, are left out: they are most of the bulk, and no command calls them.
__perch_dump() {
  builtin printf '%s\0' "$PWD"
  if [ -n "${ZSH_VERSION-}" ]; then
    builtin eval 'for __perch_name in ${(k)parameters[(R)*export*]}; do
      builtin printf "%s=%s\0" "$__perch_name" "${(P)__perch_name}"
    done
    builtin printf "\0unsetopt aliases\n"
    for __perch_name in ${(k)functions}; do
      case $__perch_name in (_[^_]*|__perch_*) ;; (*) builtin functions -- "$__perch_name" ;; esac
    done
    builtin typeset -pm "_OLD_VIRTUAL_*"
    builtin printf "setopt aliases\n"
    builtin alias -L'
  else
    for __perch_name in $(builtin compgen -e); do
      builtin printf '%s=%s\0' "$__perch_name" "${!__perch_name}"
    done
    builtin printf '\0'
    builtin shopt -p extglob
    for __perch_name in $(builtin compgen -A function -X '_[!_]*'); do
      case $__perch_name in __perch_* | __git_* | command_not_found_handle) ;; *) builtin declare -f -- "$__perch_name" ;; esac
    done
    for __perch_name in $(builtin compgen -v _OLD_VIRTUAL_); do builtin declare -p "$__perch_name"; done
    builtin printf 'shopt -s expand_aliases\n'
    builtin alias -p
  fi
}
