# Takes a binary from standard input, and names it $copy only once it is whole and runs.
# Given: $copy, $release, $size, $sum and a random $name.
fail() {
    echo "$1" >&2
    exit 1
}
[ -n "$HOME" ] || fail "HOME is not set there"
folder=${copy%/*}
part=$folder/part.$name
umask 077
trap 'rm -f "$part"' EXIT
trap 'exit 1' HUP INT PIPE TERM
mkdir -p "$folder" && touch "$part" || fail "make room for it in $folder"

echo '{"script":"ready"}'
head -c "$size" >"$part" || fail "make room for it in $folder"
[ $(($(wc -c <"$part"))) = "$size" ] || fail "only a part of it arrived; try again"
if command -v sha256sum >/dev/null; then
    case $(sha256sum <"$part") in
    "$sum "*) ;;
    *) fail "it was changed on the way; the command must pass bytes as they are, with no terminal" ;;
    esac
fi

chmod 700 "$part"
version=$("$part" --version </dev/null) || fail "it does not run there; is $folder mounted noexec?"
[ "$version" = "perch $release" ] || fail "it is \"$version\", and perch $release is needed"
mv -f "$part" "$copy" && echo '{"script":"copied"}'
