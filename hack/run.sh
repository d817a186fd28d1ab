#!/usr/bin/env bash
# Usage: run.sh DATA_DIR [FLAG...]
# Runs bin/sample-apiserver standalone until it is interrupted, and says what to try once it is ready.
set -euo pipefail

dir=$1
shift
mkdir -p -m 700 "$dir"
dir=$(cd "$dir" && pwd)
bin=$(cd "$(dirname "$0")/../bin" && pwd)

suggest() {
  cat <<TEXT

The server is ready, and logs to $dir/server.log. Ctrl-C stops it.
In another terminal, in this directory, run these lines one at a time:

  export KUBECONFIG=$(printf %q "$dir/admin.kubeconfig")
  export PATH=$(printf %q "$bin"):\$PATH

  # Make new workloads wait for an initializer, and create one. The create waits, for 5 minutes at most.
  # The warning that nobody watches is right: you will be the initializer.
  kubectl apply -f examples/quickstart/configuration.yaml
  kubectl apply -f examples/quickstart/workload.yaml &

  # It is hidden, unless you ask for it.
  kubectl get workloads
  kubectl get workloads -l vestibule.dev/pending

  # Be the initializer. The create returns.
  kubectl vestibule approve workload/web
  kubectl get workloads

  # Make every change wait for a second person, make one, and be that person. The scale returns.
  # It waits only 30 s. If you take longer, finish with: kubectl vestibule resend workload/web
  kubectl apply -f examples/quickstart/check.yaml
  kubectl scale workload/web --replicas=3 &
  kubectl vestibule approve workload/web --as=bob --as-group=sre

TEXT
}

# Until the server is ready its errors reach the terminal too. The reader outlives Ctrl-C, to log the shutdown.
follow() {
  trap '' INT
  while IFS= read -r line; do
    printf '%s\n' "$line" >>"$dir/server.log"
    case $line in
      *'"The server is ready"'*) suggest; exec cat >>"$dir/server.log" ;;
      [IW][0-9][0-9][0-9][0-9]\ *) ;;
      *) printf '%s\n' "$line" >&2 ;;
    esac
  done
}

"$bin/sample-apiserver" --standalone --data-dir "$dir" "$@" 2>&1 | follow
