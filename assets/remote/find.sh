# Becomes the exec server, or says what kind of machine lacks one. Given: $copy.
# PATH is tried again, since the first try may have failed for the link's sake.
for perch in "$copy" perch; do
    case $("$perch" --version </dev/null 2>/dev/null) in
    "perch "*)
        echo '{"script":"found"}'
        exec "$perch" exec-server
        ;;
    esac
done
printf '{"script":"missing","platform":"%s"}\n' "$(uname -sm)"
