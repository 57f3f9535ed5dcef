# A thin front to CMake. See docs/install.md.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=
# The tests' Python. Name another one to use it as it is.
PYTHON ?= $(CURDIR)/.venv/bin/python

NET = 8c5z-relu-mp2-16c5z-relu-mp3-150n-tanh-10n
DATA = /usr/share/datasets/fashion-mnist
CONFIGURE = cmake -S . -B $(BUILD) -DCMAKE_INSTALL_PREFIX="$(PREFIX)" -DTENON_PYTHON="$(PYTHON)" $(CMAKE_FLAGS)
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all run test test-slow install deb clean

all:
	@scripts/packages.sh build
	$(CONFIGURE) -DTENON_TESTS=OFF
	$(COMPILE)

run:
	@scripts/packages.sh run
	@$(MAKE) all
	$(BUILD)/tenon train --net $(NET) --data $(DATA) --epochs 5 --out $(BUILD)/fashion.safetensors

test: SELECTION = --label-exclude slow
test-slow: SELECTION = --label-regex slow
test test-slow:
	@scripts/packages.sh test
	@$(if $(filter file,$(origin PYTHON)),scripts/venv.sh .venv tests/requirements.txt)
	$(CONFIGURE) -DTENON_TESTS=ON
	$(COMPILE)
	@scripts/test.sh $(BUILD) --parallel $(JOBS) $(SELECTION)

install: all
	cmake --install $(BUILD)
	@if [ -z "$(DESTDIR)" ] && [ -w /etc/ld.so.cache ]; then ldconfig; fi

deb: all
	cd $(BUILD) && cpack -G DEB

clean:
	rm -rf $(BUILD)
