# Each target first installs what it needs and the machine lacks. docs/testing.md describes them.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/wavegraft-test
export PATH := $(CACHE)/go/bin:$(CACHE)/golangci-lint/bin:$(PATH)

WARNINGS := -Wall -Wextra -Werror
sources = $(shell find . -name '$(1)' -not -path '*/testdata/*' -not -path './build/*')
# Generators and benchmarks against peers have modules of their own, which keeps their dependencies out of ours.
MODULES = $(dir $(call sources,go.mod))

.PHONY: build dist docs demo deps test test-full bench lint clean install-build install-demo install-test install-full install-lint

build: install-build
	go build -o wavegraft ./cmd/wavegraft

dist: install-build
	scripts/dist build/dist

# The pages that are generated.
docs: install-test
	go test ./test/manual -run CommandsPage -update
	go test ./internal/vgpu/shader -run CoveragePage -update

demo: install-demo build build/mandelbrot build/pi
	./wavegraft run --tool blocks -o build/mandelbrot-results -- build/mandelbrot
	@echo
	./wavegraft run --tool blocks -o build/pi-results -- build/pi

build/pi: LDLIBS := -lrocrand
build/%: examples/%.hip | install-demo
	@mkdir -p build
	hipcc --offload-arch=gfx908 -g $(WARNINGS) $< -o $@ $(LDLIBS)

deps: install-test

test: install-test
	go test -timeout 20m ./...

test-full: install-test install-full
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/wavegraft
	GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/wavegraft
	WAVEGRAFT_FULL=1 go test -timeout 3h ./...

# One package at a time, so that benchmarks do not compete for cores.
BENCH := .
bench: install-test
	for module in $(MODULES); do go test -C $$module -p 1 -timeout 2h -run '^$$' -bench '$(BENCH)' ./... || exit; done

lint: install-lint
	go vet ./...
	for module in $(MODULES); do (cd $$module && golangci-lint run ./...) || exit; done
	for file in $(call sources,*.c); do cc $(WARNINGS) -O2 -c $$file -o /dev/null || exit; done
	for file in $(call sources,*.cpp); do c++ $(WARNINGS) -std=c++17 -isystem $$(llvm-config-22 --includedir) -fsyntax-only $$file || exit; done
	shellcheck scripts/* .ci/run

install-build install-demo install-test install-full install-lint: install-%:
	@scripts/install $*

clean:
	rm -rf build wavegraft

.NOTPARALLEL:
