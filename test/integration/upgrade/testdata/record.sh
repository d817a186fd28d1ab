#!/usr/bin/env bash
# Usage: record.sh COMMIT
# Writes COMMIT.tar.gz beside this script: the etcd directory of that commit's sample server, and as
# objects.json, what that server answered for its objects. Credentials are left out; a start makes new ones.
# It needs git, go, kubectl and jq, and a free port: PORT, by default 18443.
set -euo pipefail

commit=$1
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT

git -C "$(git -C "$here" rev-parse --show-toplevel)" archive --prefix=source/ "$commit" | tar -x -C "$work"
go -C "$work/source" build -o "$work/server" ./cmd/sample-apiserver
"$work/server" --standalone --data-dir="$work/data" --secure-port="${PORT:-18443}" 2>"$work/log" &
server=$!

k() { kubectl --kubeconfig="$work/data/admin.kubeconfig" --cache-dir="$work/cache" "$@"; }

retry() {
  for _ in $(seq 100); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.5
  done
  "$@"
}

# manifest RESOURCE NAME LABELS
manifest() {
  local metadata="\"metadata\": {\"name\": \"$2\", \"labels\": {$3}}"
  case $1 in
  configmaps) echo '{"apiVersion": "v1", "kind": "ConfigMap", '"$metadata"', "data": {"size": "groß"}}' ;;
  widgets) echo '{"apiVersion": "example.com/v1", "kind": "Widget", '"$metadata"', "spec": {"size": 1}}' ;;
  workloads) echo '{"apiVersion": "sample.vestibule.dev/v1", "kind": "Workload", '"$metadata"',
    "spec": {"replicas": 2, "template": {"spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]}}}}' ;;
  esac
}

# create COLLECTION NAME LABELS does not wait for initializers.
create() {
  manifest "${1##*/}" "$2" "$3" | k create --as=alice --raw "$1?includeUninitialized=true" -f - >/dev/null
}

# answer COLLECTION NAME STATE_FILTER [OBJECT_FILTER]
answer() {
  k get --raw "$1/$2?includeUninitialized=true" |
    jq ".metadata.annotations[\"vestibule.dev/initializers\"] |= (fromjson | $3 | tojson) | ${4:-.}" |
    k replace --validate=false --raw "$1/$2" -f - >/dev/null
}

is_gated() {
  manifest widgets probe '"gate": "slow"' | k create --namespace=team --as=alice --dry-run=server -o json -f - | grep -q vestibule.dev/pending
}

retry k get --raw /readyz
k apply -f "$here/setup.yaml"
retry is_gated

collections=(/api/v1/namespaces/team/configmaps /apis/example.com/v1/namespaces/team/widgets /apis/sample.vestibule.dev/v1/namespaces/team/workloads)
for collection in "${collections[@]}"; do
  create "$collection" live ''
  for name in revealed waiting waiting-second waiting-deleted failed; do
    create "$collection" "$name" '"gate": "slow"'
  done
  answer "$collection" revealed '.pending |= .[1:]'
  answer "$collection" revealed '.pending |= .[1:]'
  answer "$collection" waiting-second '.pending |= .[1:]'
  answer "$collection" waiting-second '.message = "halfway"'
done
# The rest must be there when the server stops. Only an initializer's finalizer keeps a failed object.
for collection in "${collections[@]}"; do
  answer "$collection" failed . '.metadata.finalizers = ["cleanup.vestibule.dev/first.example.com"]'
  answer "$collection" failed '.result = {code: 403, message: "not signed"}'
  create "$collection" overdue-fail '"gate": "fail"'
  create "$collection" overdue-ignore '"gate": "ignore"'
done

for path in "${collections[@]}" /api/v1/{namespaces,resourcequotas,limitranges} /apis/vestibule.dev/v1alpha1/initializerconfigurations \
  /apis/rbac.authorization.k8s.io/v1/{roles,rolebindings}; do
  k get --raw "$path?includeUninitialized=true" | jq '. as $list | .items[] | .apiVersion = $list.apiVersion | .kind = ($list.kind | rtrimstr("List"))'
done | jq --slurp . >"$work/data/objects.json"

kill "$server"
wait "$server"
server=
tar -C "$work/data" --owner=0 --group=0 --numeric-owner --exclude='*.tmp' -c etcd objects.json | gzip -9 >"$here/$commit.tar.gz"
