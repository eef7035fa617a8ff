export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin:/sbin
# ansible-core 2.19 warns about cryptography's DSA at every start.
export PYTHONWARNINGS := ignore:DSA is deprecated
VENV := .venv/installed
BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(sort $(wildcard tests/bench/bench_*.py)))
ON_POSTGRESQL := tests/unit/server $(patsubst %,tests/integration/test_%.py,\
  access api enrolment jobs monitoring notifications remediation remote_nodes repair_runner test_jobs web_truth)

.PHONY: venv test-tools
venv: $(VENV)

$(VENV): pyproject.toml
	test -x .venv/bin/pip || .ci/venv $(PYTHON)
	.venv/bin/pip install --quiet --editable '.[dev]'
	touch $@

test-tools: $(VENV)
	.ci/install tests
	! command -v gcc > /dev/null || .venv/bin/pip install --quiet --editable '.[compiled]'

.PHONY: up down demo lab lab-slurm lab-down lint test test-slow test-platforms bench demo-lab soak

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

lab-slurm: $(VENV)
	.ci/install lab
	tests/lab/lab up
	ansible-playbook -i inventories/lab -e @tests/lab/slurm-cluster.yml extensions/molecule/slurm/prepare.yml
	ansible-playbook -i inventories/lab -e @tests/lab/slurm-cluster.yml nodemend.hpc.site

lab-down:
	tests/lab/lab down

lint: $(VENV)
	ruff check . tests/lab/lab
	ruff format --check .
	mypy
	lint-imports --no-cache --no-logo
	ansible-lint

# The server has the oldest SQLite on loopback, and a recent one in the lab.
# Where either cannot be had, its tests skip or fail with the reason.
test: test-tools
	tests/lab/lab build & $(MAKE) lint; linted=$$?; wait; exit $$linted
	LD_LIBRARY_PATH=$$(python -m tests.oldest || true) pytest -n 4 -m "not lab and not slow"
	pytest -m "lab and not slow"

test-slow: test-tools
	.ci/install vm
	pytest -m slow --ignore=tests/lab/platforms
	pytest -n 4 --database=postgresql -m "not lab and not slow" --timeout=1800 $(ON_POSTGRESQL)

test-platforms: test-tools
	.ci/install vm
	pytest -m slow tests/lab/platforms

bench: test-tools
	.ci/install bench
	@failed=; for name in $(BENCH); do echo "== $$name"; python -um tests.bench.bench_$$name || failed="$$failed $$name"; done; \
	test -z "$$failed" || { echo "These did not finish:$$failed"; exit 1; }

demo-lab: $(VENV)
	.ci/install lab
	python -m tests.demo_lab $(SCHEDULER)

soak: test-tools
	nice -n 10 python -m tests.soak $(SOAK)
