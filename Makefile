PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
VENV := .venv/installed

.PHONY: venv lint
venv: $(VENV)

$(VENV): pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	touch $@
