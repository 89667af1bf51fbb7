# Prints what the tool $1 is about to need, as its own settings have it: a line for each address that
# it downloads from, or for git, the agent that signs. $2 is not empty if a signature was asked for.
setting() { "$@" 2>/dev/null; }
case $1 in
  git)
    [ -n "$2" ] || [ "$(setting git config --bool commit.gpgsign)" = true ] || exit 0
    case $(setting git config gpg.format) in
      ssh) echo ssh-agent ;;
      '' | openpgp) setting gpgconf --list-dirs agent-socket ;;
    esac
    ;;
  npm | pnpm | yarn) setting "$1" config get registry ;;
  bun) setting npm config get registry ;;
  pip | uv)
    index=${PIP_INDEX_URL:-$(setting python3 -m pip config list | sed -n "s/.*\.index-url='\(.*\)'/\1/p")}
    [ "$1" = uv ] && index=${UV_DEFAULT_INDEX:-$UV_INDEX_URL}
    [ -n "$index" ] && echo "$index" || setting python3 -c '
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain, sep="\n")'
    ;;
  go)
    setting go env GOPROXY | tr ',|' '\n\n'
    setting go env GOSUMDB | sed -n '/\./s|^\([^+ ]*\).*|https://\1|p'
    ;;
  cargo)
    # Cargo can't be asked. Its default index is named in the program, and has the crates beside it.
    setting grep -oE 'sparse\+https?://[^"]*' "${CARGO_HOME:-$HOME/.cargo}/config.toml" | cut -c8- | grep . ||
      setting grep -aoE -m1 'sparse\+https://index\.[a-z.]*/' "$(setting rustup which cargo || command -v cargo)" |
      cut -c8- | sed 'p; s/index/static/'
    ;;
esac
