#!/usr/bin/env bash
# Usage: run.sh DATA_DIR [FLAG...]
# Runs bin/sample-apiserver standalone until it is interrupted, and says what to try once it is ready.
set -euo pipefail

dir=$1
shift
mkdir -p -m 700 "$dir"
dir=$(cd "$dir" && pwd)

suggest() {
  cat <<TEXT

The server is ready, and logs to $dir/server.log. Ctrl-C stops it.
In another terminal, in this directory:

  export KUBECONFIG=$(printf %q "$dir/admin.kubeconfig")

  # Make new workloads wait for an initializer, and create one. The create waits, for 30 s at most.
  kubectl apply -f examples/quickstart/configuration.yaml
  kubectl apply -f examples/quickstart/workload.yaml &

  # It is hidden, unless you ask for it.
  kubectl get workloads
  kubectl get workloads -l vestibule.dev/pending

  # Be the initializer. The create returns.
  bin/kubectl-vestibule approve workload/web
  kubectl get workloads

  # Make every change wait for a second person, make one, and be that person. The scale returns.
  kubectl apply -f examples/quickstart/check.yaml
  kubectl scale workload/web --replicas=3 &
  bin/kubectl-vestibule approve workload/web --as=bob --as-group=sre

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

"$(dirname "$0")/../bin/sample-apiserver" --standalone --data-dir "$dir" "$@" 2>&1 | follow
