# demo, run and test need only Go. The first build takes a few minutes.

# More flags for go test, as in: make test TESTFLAGS='-race -run Namespace'
TESTFLAGS ?=
# More flags for the server, as in: make run ARGS=--token-auth-file=users.csv
ARGS ?=
# Flags for the load driver, as in: make bench BENCHFLAGS='-rows=one,three -rounds=3'
BENCHFLAGS ?=
FUZZTIME ?= 1m
DATA_DIR ?= .vestibule
PORT ?= 8443
# The release that apidiff and released-examples compare with.
BASE ?= 3bbc910

.DEFAULT_GOAL := help
.PHONY: help demo run build test race kube-apiserver upstream-kube-apiserver run-cluster e2e operator chaos fuzz bench lint generate verify-generated apidiff released-examples clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Show an initializer, a scan and an approval at work on a temporary server
	@echo "Building the demo. The first build takes a few minutes."
	@go run ./examples/demo

run: ## Leave a standalone server up, and print kubectl lines to try
	@echo "Building the server. The first build takes a few minutes."
	@go build -o bin/ ./cmd/sample-apiserver ./cmd/kubectl-vestibule
	@hack/run.sh "$(DATA_DIR)" --secure-port=$(PORT) $(ARGS)

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

# The lint target runs vet's checks, more of them than go test would.
test: ## Run the unit and integration tests
	go test -vet=off $(TESTFLAGS) ./...

race: ## Run the gate's tests with the race detector, which needs a C compiler
	go test -vet=off -race $(TESTFLAGS) ./internal/gate/... ./test/integration/initializers

# The version is Kubernetes', which its own build would set.
KUBERNETES_BUILD = cd kubernetes && go build -ldflags="-w -X k8s.io/component-base/version.gitVersion=$$(go list -m -f '{{.Version}}' k8s.io/kubernetes)"

kube-apiserver: ## Build Kubernetes' API server with the gate, as bin/kubernetes/kube-apiserver
	@echo "Building kube-apiserver. The first build takes several minutes."
	@$(KUBERNETES_BUILD) -o ../bin/kubernetes/ ./cmd/kube-apiserver

run-cluster: kube-apiserver ## Run that with etcd, the controller manager and the scheduler, from PATH or KUBE_BIN, and print lines to try
	@go build -o bin/ ./cmd/kubectl-vestibule ./test/localcluster
	@bin/localcluster

upstream-kube-apiserver:
	$(KUBERNETES_BUILD) -o ../bin/kubernetes/$@ k8s.io/kubernetes/cmd/kube-apiserver

e2e: build kube-apiserver upstream-kube-apiserver ## Run the tests that need Kubernetes' programs, from PATH or KUBE_BIN
	VESTIBULE_BIN="$(CURDIR)/bin" go test -vet=off -tags e2e -count=1 $(TESTFLAGS) ./test/e2e/...

operator: ## Test examples/operator, which is a module of its own
	go -C examples/operator test -vet=off -count=1 $(TESTFLAGS) ./...

chaos: ## Run the fault test with at least 10,000 creates and 30 kills
	go test -vet=off -count=1 -timeout=1h -v ./test/chaos -creates=10000 -kills=30 $(TESTFLAGS)

fuzz: ## Fuzz each parser for FUZZTIME
	go test -run='^$$' -fuzz=FuzzAnswer -fuzztime=$(FUZZTIME) ./internal/gate/rules
	go test -run='^$$' -fuzz=FuzzStoredState -fuzztime=$(FUZZTIME) ./internal/gate/rules
	go test -run='^$$' -fuzz=FuzzStagedState -fuzztime=$(FUZZTIME) ./internal/gate/rules
	go test -run='^$$' -fuzz=Fuzz -fuzztime=$(FUZZTIME) ./internal/configuration

bench: kube-apiserver upstream-kube-apiserver ## Measure against Kubernetes 1.34 (PATH or KUBE_BIN) and 1.9 (KUBE_1_9_BIN); see docs/reference/performance.md
	go run ./test/load $(BENCHFLAGS)

lint: ## Run golangci-lint, which has go vet's checks, on all code and tests
	golangci-lint run
	cd examples/operator && golangci-lint run
	cd kubernetes && golangci-lint run

generate: ## Rewrite the generated code
	hack/generate.sh

verify-generated: ## Fail if the generated code is stale
	hack/verify-generated.sh

apidiff: ## Fail if the public API is incompatible with that of the commit BASE
	hack/apidiff.sh "$(BASE)"

released-examples: ## Run the examples of the commit BASE against this library; needs what e2e does
	hack/released-examples.sh "$(BASE)"

clean: ## Remove bin/
	rm -rf bin
