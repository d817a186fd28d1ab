#!/usr/bin/env bash
# Rewrites every zz_generated file.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
sample=./internal/sample/api
sample_versions=("$sample/v1" "$sample/v1beta1")

generate() {
  go tool "$1" --go-header-file /dev/null --output-file "zz_generated.$2.go" "${@:3}"
}

# Upstream's types break some of the generator's own API rules, so its report is dropped.
openapi() {
  generate openapi-gen openapi --report-filename /dev/null --output-dir "$1" --output-pkg "$module/$1" "${@:2}"
}

generate deepcopy-gen deepcopy ./apis/... "$sample/..."
# The operator is a module of its own, which does not require the generator.
deepcopy_gen=$(go tool -n deepcopy-gen)
(cd examples/operator && "$deepcopy_gen" --go-header-file /dev/null --output-file zz_generated.deepcopy.go ./api/...)
generate defaulter-gen defaults "${sample_versions[@]}"
generate conversion-gen conversion "${sample_versions[@]}"

openapi internal/server/openapi \
  k8s.io/apimachinery/pkg/{api/resource,apis/meta/v1,runtime,util/intstr,version} \
  k8s.io/api/{admissionregistration,authentication,authorization,coordination,core,events,rbac,storage}/v1
openapi internal/sample/openapi --output-model-name-file zz_generated.model_name.go "${sample_versions[@]}"
