#!/usr/bin/env bash
# Usage: released-examples.sh COMMIT
# Builds and runs the examples of COMMIT, unedited, against the library in the working tree.
# It needs the programs of make e2e.
set -euo pipefail
cd "$(dirname "$0")/.."

release=${1:?name a commit}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git ls-files -z --cached --others --exclude-standard -- . ':!examples' ':!test/e2e/webhook' | tar -c --null --ignore-failed-read -T - | tar -x -C "$work"
# The webhook's test comes with it, since today's asks for what only today's example does.
git archive "$release" examples test/e2e/webhook | tar -x -C "$work"
# This is the one file that is left out. It is a test, which spells out the defaults of the internal sample API.
cp examples/pin-digests/main_test.go "$work/examples/pin-digests/"

# Today's test of the quick start goes on with files that the release may lack.
tar -c examples/quickstart | tar -x --skip-old-files -C "$work"

cd "$work"
run() { go test -vet=off -tags e2e -count=1 "$@"; }
run ./examples/...
run ./test/integration/clusterplugins -run '^TestTenantExample$'
run ./test/e2e/webhook -run '^TestUnderKubeAPIServer$/^example$'
run ./test/e2e/kubectl -run '^TestQuickstartExample$'
