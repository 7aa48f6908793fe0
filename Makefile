# The tests that need a real API server use this release, from conda-forge.
KUBERNETES    := 1.34.3
GOLANGCI_LINT := 2.12.2

TOOLS         ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
CONTROL_PLANE := $(TOOLS)/kubernetes-$(KUBERNETES)/bin
LINTER        := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT)/bin/golangci-lint

# Without micromamba or a folder of one's own, those tests skip.
ifneq ($(shell command -v micromamba),)
KUBEBUILDER_ASSETS ?= $(CONTROL_PLANE)
endif
export KUBEBUILDER_ASSETS

# The race detector needs a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build test lint

build:
	go build -o berth ./cmd/berth

test: $(if $(filter $(CONTROL_PLANE),$(KUBEBUILDER_ASSETS)),$(CONTROL_PLANE)/kube-apiserver)
	@[ -n "$$KUBEBUILDER_ASSETS" ] || echo "Skipping the tests that need an API server; put micromamba on the PATH to run them."
	@[ -n "$(RACE)" ] || echo "Running without the race detector; install a C compiler to get it."
	go test $(RACE) ./...

lint: $(LINTER)
	go vet ./...
	$(LINTER) run ./...

$(CONTROL_PLANE)/kube-apiserver:
	micromamba create -y -q -p $(dir $(CONTROL_PLANE)) -c conda-forge kubernetes-server=$(KUBERNETES) etcd

$(LINTER):
	micromamba create -y -q -p $(TOOLS)/golangci-lint-$(GOLANGCI_LINT) -c conda-forge golangci-lint=$(GOLANGCI_LINT)
