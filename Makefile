PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slurm lint check-install results

run: .venv/installed
	$(BIN)/python train.py

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

# Needs root and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
# Slurm's address look-ups fail unless a second loopback address exists.
test-slurm: .venv/installed
	unshare --net --uts sh -c 'hostname localhost && ip link set lo up && \
		ip address add 127.0.0.2/8 dev lo && $(BIN)/pytest tests/slurm/test_slurm.py'

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: .venv/installed
	.ci/check-install

results: .venv/installed
	{ cat results/method.md; $(BIN)/turngraph report results --format markdown; } > docs/results.md

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
