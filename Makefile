# The tests that need Kubernetes' own programs use these releases, from conda-forge.
KUBERNETES     := 1.34.3
OLD_KUBERNETES := 1.22.4
GOLANGCI_LINT  := 2.12.2

TOOLS  ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
LINTER := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT)/bin/golangci-lint

# Without micromamba or folders of one's own, those tests skip.
ifneq ($(shell command -v micromamba),)
KUBEBUILDER_ASSETS    ?= $(TOOLS)/kubernetes-$(KUBERNETES)/bin
BERTH_KUBERNETES_1_22 ?= $(TOOLS)/kubernetes-$(OLD_KUBERNETES)/bin
endif
export KUBEBUILDER_ASSETS BERTH_KUBERNETES_1_22
RELEASES := $(filter $(TOOLS)/%,$(KUBEBUILDER_ASSETS) $(BERTH_KUBERNETES_1_22))

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build test lint

build:
	go build -o berth ./cmd/berth

test: $(RELEASES:%=%/kubectl)
	@[ -n "$$KUBEBUILDER_ASSETS" ] || echo "Skipping the tests that need an API server; put micromamba on the PATH to run them."
	@command -v chromium >/dev/null || echo "Skipping the tests of the HTML pages; put chromium on the PATH to run them."
	@[ -n "$(RACE)" ] || echo "Running without the race detector; install a C compiler to get it."
	go test $(RACE) -parallel 4 ./...

# With the flags of the tests, the packages need not be compiled a second time.
lint: $(LINTER)
	go vet $(RACE) ./...
	GOFLAGS=$(RACE) $(LINTER) run ./...

$(TOOLS)/kubernetes-%/bin/kubectl:
	micromamba create -y -q -p $(TOOLS)/kubernetes-$* -c conda-forge kubernetes-server=$* kubernetes-client=$* etcd

$(LINTER):
	micromamba create -y -q -p $(TOOLS)/golangci-lint-$(GOLANGCI_LINT) -c conda-forge golangci-lint=$(GOLANGCI_LINT)
