PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# ansible-core 2.19 warns about cryptography's DSA at every start.
export PYTHONWARNINGS := ignore:DSA is deprecated
VENV := .venv/installed
BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))

.PHONY: venv
venv: $(VENV)

$(VENV): pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	touch $@

.PHONY: up down demo lab lab-down lint test test-slow bench demo-lab soak

up: $(VENV)
	ansible-playbook -i inventories/local nodemend.hpc.site

down: $(VENV)
	ansible-playbook -i inventories/local nodemend.hpc.uninstall -e nodemend_remove_data=true -e nodemend_end_jobs=true
	rm -rf .cluster

demo: $(VENV)
	python tests/demo.py

lab: $(VENV)
	.ci/install lab
	tests/lab/lab up
	ansible-playbook -i inventories/lab nodemend.hpc.site

lab-down:
	tests/lab/lab down

lint: $(VENV)
	ruff check . tests/lab/lab
	ruff format --check .
	mypy
	lint-imports --no-cache --no-logo
	ansible-lint

test: lint
	pytest -n 4 -m "not lab and not slow"
	pytest -m "lab and not slow"

test-slow: $(VENV)
	.ci/install vm
	pytest -m slow

bench: $(VENV)
	.ci/install tests
	@failed=; for name in $(BENCH); do echo "== $$name"; python -um tests.bench.bench_$$name || failed="$$failed $$name"; done; \
	test -z "$$failed" || { echo "These did not finish:$$failed"; exit 1; }

demo-lab: $(VENV)
	.ci/install lab
	python -m tests.demo_lab

soak: $(VENV)
	.ci/install tests
	nice -n 10 python -m tests.soak $(SOAK)
