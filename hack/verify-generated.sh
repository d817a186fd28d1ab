#!/usr/bin/env bash
# Regenerates the code, and fails if that changed any of it.
set -euo pipefail
cd "$(dirname "$0")/.."

digests() {
  find apis examples internal -name 'zz_generated.*' -exec cksum {} + | sort -k3
}

before=$(digests)
hack/generate.sh
if ! diff <(echo "$before") <(digests); then
  echo "The generated code was stale, and has been rewritten. Commit it." >&2
  exit 1
fi
