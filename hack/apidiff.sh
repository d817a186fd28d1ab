#!/usr/bin/env bash
# Usage: apidiff.sh COMMIT
# Prints how the public Go API differs from that of COMMIT, and fails if a change is incompatible.
set -euo pipefail
cd "$(dirname "$0")/.."

base=$(git rev-parse --verify --quiet "${1:?name a commit}^{commit}") || { echo "$1 is not a commit" >&2; exit 2; }
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go build -o "$work/apidiff" golang.org/x/exp/cmd/apidiff
mkdir "$work/base"
git archive "$base" | tar -x -C "$work/base"
(cd "$work/base" && "$work/apidiff" -m -w "$work/old" "$module")
"$work/apidiff" -m -w "$work/new" "$module"

"$work/apidiff" -m "$work/old" "$work/new" 2> >(grep -v '^Ignoring internal package' >&2) | tee "$work/report"
if grep -q '^Incompatible changes' "$work/report"; then
  exit 1
fi
echo "The public API is compatible with that of $1."
