#!/usr/bin/env bash
# Usage: apidiff.sh COMMIT
# Fails if the public Go API is incompatible with that of COMMIT in a way that api-removals.txt does not list.
set -euo pipefail
cd "$(dirname "$0")/.."

base=$(git rev-parse --verify --quiet "${1:?name a commit}^{commit}") || { echo "$1 is not a commit; a shallow clone needs git fetch --unshallow" >&2; exit 2; }
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

apidiff=$(go tool -n apidiff)
mkdir "$work/base"
# Nothing under test is API.
git archive "$base" -- . ":!test" | tar -x -C "$work/base"
(cd "$work/base" && "$apidiff" -m -w "$work/old" "$module")
"$apidiff" -m -incompatible "$work/old" "$module" >"$work/report" 2> >(grep -v '^Ignoring internal package' >&2)

unlisted=$(sed 's/^- //' "$work/report" | sort | comm -23 - <(sort hack/api-removals.txt))
if [[ -n $unlisted ]]; then
  printf 'These changes break programs that were written for %s:\n\n%s\n\n' "$1" "$unlisted" >&2
  echo "Undo them. If no page of that release shows the name, add the line to hack/api-removals.txt." >&2
  exit 1
fi
echo "The public API is compatible with that of $1, apart from the removals in hack/api-removals.txt."
