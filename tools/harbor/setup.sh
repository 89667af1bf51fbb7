# shellcheck shell=bash
# What run and check share. It installs Harbor in $venv, and builds PERCH_BINARY unless that is set.

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=${HARBOR_VENV:-$here/../../target/harbor}

command -v uv >/dev/null || { echo "$0: this needs uv, to install Harbor" >&2; exit 1; }
[ -d "$venv" ] || uv venv --quiet --python '>=3.12' "$venv"
uv pip install --quiet --python "$venv" harbor==0.26.0

if [ -z "${PERCH_BINARY:-}" ]; then
  [ "$(uname -s)" = Linux ] || { echo "$0: set PERCH_BINARY to a static perch for Linux" >&2; exit 1; }
  # shellcheck source=tools/targets.sh
  PERCH_BINARY=$(cd "$here/../.." && . tools/targets.sh && realpath "$(build dist "$(uname -m)-unknown-linux-gnu")")
fi
[ -f "$PERCH_BINARY" ] || { echo "$0: PERCH_BINARY is not a file: $PERCH_BINARY" >&2; exit 1; }

export PERCH_BINARY PYTHONPATH=$here${PYTHONPATH:+:$PYTHONPATH} HARBOR_TELEMETRY=${HARBOR_TELEMETRY:-off}
