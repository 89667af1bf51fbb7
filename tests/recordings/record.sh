#!/usr/bin/env bash
# Records what each program writes (NAME.bytes) and the screen that tmux makes of it (NAME.txt).
set -euo pipefail
out=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'tmux -S "$work/socket" kill-server; rm -rf "$work"' EXIT
cd "$work"
for i in $(seq 200); do printf 'line %s\t漢字 and text that goes on %*s end\n' "$i" $((i % 130)) .; done > text
git init -q . && seq 30 > numbers && git add numbers && sed -i 's/^[25]$/changed/; s/^28$/also/' numbers
t() { tmux -u -S "$work/socket" -f /dev/null "$@"; }
t new -d -s idle

record() {
  local name=$1 command=$2
  shift 2
  t new -d -s "$name" -x 120 -y 40 "sleep 0.3; env -i HOME=$work PATH=/usr/bin:/bin LANG=C.UTF-8 TERM=xterm-256color $command" \; set status off
  t pipe-pane -t "$name" "cat > '$out/$name.bytes'"
  sleep 1.2
  for keys in "$@"; do t send -t "$name" "$keys"; sleep 0.15; done
  sleep 0.3
  t pipe-pane -t "$name" \; capture-pane -t "$name" -p > "$out/$name.txt"
  t kill-session -t "$name"
}

record vim 'vim -u DEFAULTS -n text' 50G ':vsplit' Enter oinserted Escape C-d 3dd
record nano 'nano text' NPage 'typed ' C-k NPage C-w
record less 'less text' Space /line Enter b k k
record htop 'unshare -rpf --mount-proc htop -d 600' F6 Down
record dialog 'env NCURSES_NO_UTF8_ACS=1 dialog --checklist Fruit 12 50 3 a Apple off b Banana on' Down Space
record python 'python3 -q' 'for i in range(60): print("x" * i * 3)' Enter Enter Up Left Left BSpace
record git 'git add -p' s Enter y Enter '?' Enter
