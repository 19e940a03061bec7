PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
XLA_INSTALLED := .venv-xla/.installed
BENCH_INSTALLED := .venv-bench/.installed
SITE := -c "import site; print(site.getsitepackages()[0])"
REPEATS ?= 3

.PHONY: install install-horovod install-xla run test test-slow test-xla bench docs lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

install-horovod: install
	.ci/install-horovod $(BIN)/python

install-xla: $(XLA_INSTALLED)

# torch_xla holds torch at an older release, so it has an environment of its own.
$(XLA_INSTALLED): pyproject.toml
	test -x .venv-xla/bin/python || $(PYTHON) -m venv .venv-xla
	.venv-xla/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--editable '.[xla]' 'torchvision<0.25'
	touch $@

run: install
	$(BIN)/python train.py strategy=fsdp data=wds_gcs -m

test: install
	$(BIN)/python -m pytest -q -n 2 -m "not slow"

test-slow: install
	.ci/install-gcsfuse
	$(BIN)/python -m pytest -q -n 2 -m "slow and not xla"

# The tests start .venv-xla's expkit, and compare it with the other strategies in .venv.
# Its first start leaves the bytecode that the install skipped.
test-xla: install install-xla
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 2 -m xla tests/strategies

# The peers borrow .venv's torch. One that won't install is named in the table, and is tried again.
$(BENCH_INSTALLED): benchmarks/requirements.txt | $(INSTALLED)
	test -x .venv-bench/bin/python || $(BIN)/python -m venv --without-pip .venv-bench
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" \
		> "$$(.venv-bench/bin/python $(SITE))/borrowed.pth"
	-grep -v '^#' $< | xargs -n 1 .venv-bench/bin/python -m pip install --quiet \
		--disable-pip-version-check && touch $@

# make bench DATA=folder [ROWS="input-first bucket-files"] [REPEATS=3] [SMOKE=1] [WORK=.bench]
bench: install $(if $(DATA),$(BENCH_INSTALLED))
	$(if $(DATA),,$(error Give DATA=folder; $(BIN)/python benchmarks/run.py --help says what it holds))
	set -f; $(BIN)/python benchmarks/run.py "$(DATA)" $(ROWS) --repeats $(REPEATS) \
		$(if $(SMOKE),--smoke) $(if $(WORK),--work "$(WORK)")

# Rewrites what is generated from the schema.
docs: install
	$(BIN)/python -m expkit.config.reference > docs/config.md
	UPDATE_GOLDEN=1 $(BIN)/python -m pytest -q tests/config/test_experiments.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
