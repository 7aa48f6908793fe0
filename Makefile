# The tests that need Kubernetes' own programs use these releases, from conda-forge.
KUBERNETES     := 1.34.3
OLD_KUBERNETES := 1.22.4
GOLANGCI_LINT  := 2.12.2
HELM           := 4.2.0

VERSION         := $(shell awk '/^appVersion:/ {print $$2}' deploy/berth/Chart.yaml)
PLATFORMS       := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
IMAGE_PLATFORMS := $(filter linux/%,$(PLATFORMS))
SUITES          := api engine claims overhead crowded slow log scale gangs plans memory extender

TOOLS  ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
LINTER := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT)/bin/golangci-lint

# Without micromamba or folders of one's own, those tests skip.
ifneq ($(shell command -v micromamba),)
KUBEBUILDER_ASSETS    ?= $(TOOLS)/kubernetes-$(KUBERNETES)/bin
BERTH_KUBERNETES_1_22 ?= $(TOOLS)/kubernetes-$(OLD_KUBERNETES)/bin
BERTH_HELM            ?= $(TOOLS)/helm-$(HELM)/bin
endif
export KUBEBUILDER_ASSETS BERTH_KUBERNETES_1_22 BERTH_HELM

# Of the programs given, those that are make's to install.
ours = $(filter $(TOOLS)/%,$(1))
TEST_TOOLS := $(call ours,$(KUBEBUILDER_ASSETS)/kubectl $(BERTH_KUBERNETES_1_22)/kubectl $(BERTH_HELM)/helm)

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build tools test test-quick lint bench dist image push generate

build:
	go build -o berth ./cmd/berth

# The linker, the tests and their servers are all quicker if they collect garbage less often.
test test-quick lint: export GOGC ?= 400

tools: $(TEST_TOOLS) $(LINTER)

test: $(TEST_TOOLS)
	@[ -n "$$KUBEBUILDER_ASSETS" ] || echo "Skipping the tests that need an API server; put micromamba on the PATH to run them."
	@command -v chromium >/dev/null || echo "Skipping the tests of the HTML pages; put chromium on the PATH to run them."
	@command -v promtool >/dev/null || echo "Skipping the test of the chart's alerts; put promtool on the PATH to run it."
	@[ -n "$(RACE)" ] || echo "Running without the race detector; install a C compiler to get it."
	go test $(RACE) -vet=off -timeout 30m -parallel 4 ./...

# -short leaves out the tests that need an API server, Helm or a browser, or that link a program, and tries fewer seeds.
# Most of the time goes on linking a test binary for each package, so the tools and the example programs are left out too.
test-quick:
	@go test -short -race=false -vet=off -timeout 5m $$(go list ./... | grep -v -e /hack/bench -e /hack/dist -e /examples/)

# With the flags of the tests, the packages need not be compiled a second time.
lint: $(LINTER)
	go vet $(RACE) ./...
	GOFLAGS=$(RACE) $(LINTER) run ./...

# Such as: make bench SUITES=engine BENCHFLAGS="-workloads distinct -nodes 1000"
bench: build $(call ours,$(KUBEBUILDER_ASSETS)/kubectl)
	go run ./hack/bench $(BENCHFLAGS) $(SUITES)

dist:
	go run ./hack/dist -version $(VERSION) -platforms "$(PLATFORMS)" archives

image push:
	go run ./hack/dist -version $(VERSION) -platforms "$(IMAGE_PLATFORMS)" $@ $(REPOSITORY)

# The plain manifests are made from the chart, so they come second.
generate: $(call ours,$(BERTH_HELM)/helm)
	go run ./hack/generate
	go test ./cmd -run PlainManifests -manifests.write

$(TOOLS)/helm-$(HELM)/bin/helm:
	micromamba create -y -q -p $(TOOLS)/helm-$(HELM) -c conda-forge kubernetes-helm=$(HELM)

$(TOOLS)/kubernetes-%/bin/kubectl:
	micromamba create -y -q -p $(TOOLS)/kubernetes-$* -c conda-forge kubernetes-server=$* kubernetes-client=$* etcd

$(LINTER):
	micromamba create -y -q -p $(TOOLS)/golangci-lint-$(GOLANGCI_LINT) -c conda-forge golangci-lint=$(GOLANGCI_LINT)
