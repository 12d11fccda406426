BIN := .venv/bin
INSTALLED := .venv/installed
DATA ?= ../shared/data
# uv finds or downloads the interpreter of .python-version. Without uv, any python3 installs it.
LOCAL_UV := .tools/bin/uv
UV := $(shell command -v uv || echo $(LOCAL_UV))
UV_PREREQUISITE := $(filter $(LOCAL_UV),$(UV))

.PHONY: run install gpu test test-ci test-all lint bench bench-gpu pins

run: $(INSTALLED)
	$(BIN)/fusion run

install: $(INSTALLED)

# The two faiss packages write the same files, so they cannot be installed together.
gpu: $(INSTALLED)
	"$(UV)" pip uninstall --python .venv faiss-cpu
	"$(UV)" pip install --python .venv --group gpu

bench: run
	$(BIN)/python -m benchmarks.commands 10
	for name in commands idle_run papers ingestion duplicates elm_speed web; do \
		$(BIN)/python -m benchmarks.$$name || exit; done
	for name in states jet cmod elm_events disruption_speed trees; do \
		$(BIN)/python -m benchmarks.$$name $(DATA) || exit; done

bench-gpu: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/python -m benchmarks.training_stage

test: lint
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-ci: $(INSTALLED)
	$(BIN)/pytest -n 2 -m 'slow and (guarantee or ci)'

test-all: test
	$(BIN)/pytest -n 2 -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pins: | $(UV_PREREQUISITE)
	"$(UV)" pip compile --quiet --upgrade --no-header --no-annotate --extra dev \
		--python-version "$$(cat .python-version)" pyproject.toml --output-file constraints.txt

$(INSTALLED): pyproject.toml constraints.txt .python-version | $(UV_PREREQUISITE)
	"$(UV)" venv --quiet --clear --seed --python "$$(cat .python-version)" .venv
	"$(UV)" pip install --quiet --python .venv --compile-bytecode \
		--constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q fusion_cli fusion_core fusion_web flows pipelines
	touch $@

# Run from /, where a version manager does not see a .python-version that it may lack.
$(LOCAL_UV):
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet --constraint constraints.txt uv
