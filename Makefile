# Compiled dependencies, Python environments and benchmark data live outside the checkout, so a
# second clone reuses them.
export LANCE_GROUP_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lance-group
PYTHON ?= python3
CONDA ?= micromamba

CARGO := $(PYTHON) scripts/cargo.py
# One profile and one feature set for every Cargo command: any other compiles Lance again.
CARGO_FLAGS := --release --workspace --locked
UNOPTIMIZED := --config scripts/unoptimized.toml
# `cargo clippy` would check every dependency apart from its build, which takes ten minutes more.
# Building our crates through clippy's driver runs the same lints against the compiled ones.
CLIPPY := RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings
VENV := "$(LANCE_GROUP_CACHE)/venv/bin"
LEROBOT := $(LANCE_GROUP_CACHE)/lerobot
OLDEST_PYSPARK := 4.1.0
OLDEST_SPARK := $(LANCE_GROUP_CACHE)/pyspark-$(OLDEST_PYSPARK)
EXTENSION := build/release/lance_group.duckdb_extension
EXTENSION_V2 := build/release/v2/lance_group.duckdb_extension
DUCKDB := "$(LANCE_GROUP_CACHE)/cli/bin/duckdb" -unsigned -cmd "LOAD '$(EXTENSION_V2)'"
SQLTEST := build/release/sqltest --extension $(EXTENSION) --python

.PHONY: help release demo shell test test-rust test-sql test-oldest test-python test-real lint \
	soak format bench bench-kernel clean
.PHONY: wheel test-packaging bench-baseline bench-connectors bench-appenders
.PHONY: dist repository test-v2 configure_ci test_release
.PHONY: test-spark-oldest test-lerobot bench-lerobot env-lerobot
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9_-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' Makefile

release: ## Build build/release/lance_group.duckdb_extension (STRIP=1 leaves out the symbols)
	@$(PYTHON) scripts/release.py $(if $(filter 1,$(STRIP)),--strip)

repository: release ## Lay out build/repository for INSTALL (FOR=more DuckDB releases)
	@$(PYTHON) scripts/repository.py $(FOR)

wheel: env-venv ## Build the Python wheel into build/wheels/
	@rm -rf build/wheels
	$(VENV)/python -m pip wheel --no-deps --no-build-isolation --wheel-dir build/wheels .

# The flag overrides the levels in Cargo.toml, which keep everyday builds short. It would have the
# shared target folder compiled anew, so this build has its own.
dist: ## Build the extension, the repository and the wheel, fully optimized and stripped (slow)
	CARGO_TARGET_DIR="$(LANCE_GROUP_CACHE)/dist" CARGO_INCREMENTAL=0 \
		RUSTFLAGS="$(RUSTFLAGS) -Copt-level=3" $(MAKE) STRIP=1 test-sql test-v2 repository wheel
	@ls -lh $(EXTENSION) build/repository/*/*/*.gz build/wheels/*.whl

demo: env-cli release ## Align a generated robot run in the DuckDB shell
	@rm -rf build/demo && mkdir -p build/demo
	@$(DUCKDB) -bail -f examples/demo/demo.sql

shell: env-cli release ## Open the DuckDB shell with the extension loaded
	@$(DUCKDB)

test: test-rust test-sql test-v2 test-oldest test-python ## Run every test that needs no outside data

test-rust: ## Run the Rust tests (T=name selects; LINTED=1 runs what `make lint` built)
	$(if $(LINTED),$(CLIPPY)) $(CARGO) test $(CARGO_FLAGS) $(UNOPTIMIZED) $(T)

test-sql: env-venv release ## Run the SQL tests (T=files or folders selects)
	$(SQLTEST) $(VENV)/python $(or $(T),test/sql)

test-v2: env-venv release ## Run the SQL tests, and those of its own, on the v2 build
	build/release/sqltest --extension $(EXTENSION_V2) --python $(VENV)/python \
		$(or $(T),test/sql test/v2)

test-oldest: env-oldest release ## Run the SQL tests in the oldest supported DuckDB
	$(SQLTEST) "$(LANCE_GROUP_CACHE)/oldest/bin/python" $(or $(T),test/sql)

test-python: env-venv env-oldest release ## Run the Python tests (T=pytest arguments selects)
	$(VENV)/python -m pytest $(or $(T),test/python)

# The older PySpark lies in a folder that comes before the environment's own in the path.
test-spark-oldest: env-venv release ## Run the Spark tests on the oldest supported PySpark
	@test -d "$(OLDEST_SPARK)" || $(VENV)/python -m pip install --quiet --no-compile \
		--target "$(OLDEST_SPARK)" pyspark==$(OLDEST_PYSPARK)
	PYTHONPATH="$(OLDEST_SPARK)" $(VENV)/python -m pytest test/python/test_spark.py

test-real: env-venv release ## Check against public recordings (DATA=folder; see test/real/README.md)
	$(if $(DATA),,$(error pass DATA=folder; test/real/README.md says what it must hold))
	$(VENV)/python -m pytest test/real --data="$(DATA)"

test-packaging: wheel ## Install the wheel, the git URL and a dependent crate elsewhere (slow)
	$(VENV)/python -m pytest $(or $(T),test/packaging)

test-lerobot: env-lerobot release ## Check against PyTorch and LeRobot (3 GB; needs CONDA=micromamba)
	"$(LEROBOT)/bin/python" -m pytest $(or $(T),test/lerobot)

soak: env-venv release ## Run the races, kills, disk faults and damaged files in full
	LANCE_GROUP_SOAK=1 $(VENV)/python -m pytest $(or $(T),test/python/test_faults.py test/python/test_expressions.py \
		test/python/test_interleavings.py test/python/test_histories.py test/python/test_upkeep.py \
		test/python/test_refresh.py)

lint: env-venv ## Check with rustfmt, ruff, mypy and clippy
	cargo fmt --all --check
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy
	$(CLIPPY) $(CARGO) build $(CARGO_FLAGS) $(UNOPTIMIZED) --all-targets

format: env-venv ## Format the Rust and Python sources
	cargo fmt --all
	$(VENV)/ruff format

# BASELINE=file adds another build of the extension, SCALE=0.1 multiplies every size, and GROWTH=10
# compares the workloads in B with themselves at ten times the size. A query is cut off after
# TIMEOUT seconds, and is not repeated if it takes over ONCE seconds.
bench: env-venv $(if $(filter clickhouse,$(or $(ENGINES),clickhouse)),env-clickhouse)
bench: release ## Measure beside the peers (B=workloads ENGINES= RUNS= CHART=file.svg)
	@$(VENV)/python -m benches $(foreach name,$(B),'$(name)') $(if $(ENGINES),--engines $(ENGINES)) \
		$(if $(RUNS),--runs $(RUNS)) $(if $(CHART),--chart "$(CHART)") \
		$(if $(BASELINE),--baseline "$(BASELINE)") $(if $(SCALE),--scale $(SCALE)) \
		$(if $(GROWTH),--growth $(GROWTH)) $(if $(TIMEOUT),--timeout $(TIMEOUT)) \
		$(if $(ONCE),--once $(ONCE))

bench-baseline: ## Keep the last build, for BASELINE=build/baseline/lance_group.duckdb_extension
	@rm -rf build/baseline && mkdir -p build/baseline/v2 build/baseline/python
	@cp $(EXTENSION) build/baseline && cp $(EXTENSION_V2) build/baseline/v2
	@cp -R python/lance_group build/baseline/python

bench-connectors: env-venv release ## Measure Python, DataFusion and Spark (RECORDINGS=100 RUNS=)
	@$(CARGO) build $(CARGO_FLAGS) --example sql
	@$(VENV)/python -m benches.connectors --folder "$(LANCE_GROUP_CACHE)/bench" \
		--example "$(or $(CARGO_TARGET_DIR),$(LANCE_GROUP_CACHE)/target)/release/examples/sql" \
		$(if $(RECORDINGS),--recordings $(RECORDINGS)) $(if $(RUNS),--runs $(RUNS))

bench-appenders: env-venv release ## Time 64 writers of one member, at once and in turn
	@PYTHONPATH=python $(VENV)/python -m benches.appenders

bench-lerobot: env-lerobot release ## Measure training reads beside LeRobot's (B=numeric jpeg video)
	@PYTHONPATH=python "$(LEROBOT)/bin/python" -m benches.training $(B) \
		--folder "$(LANCE_GROUP_CACHE)/bench/training"

bench-kernel: ## Measure the kernel alone with Criterion
	$(CARGO) bench --workspace --locked --bench kernel

# DuckDB's community repository calls these two, and `release` between them.
configure_ci: ## Fetch the crates, and a protoc if there is none
	$(CARGO) fetch --locked

test_release: test-sql ## Test the file that the community repository collects

clean: ## Remove build/, and keep the shared cache
	rm -rf build

# PyPI's PyTorch brings gigabytes of CUDA with it, so the one for the CPU comes from conda-forge.
env-lerobot:
	@test -x "$(LEROBOT)/bin/pip" || $(CONDA) create --yes --prefix "$(LEROBOT)" -c conda-forge \
		python=3.12 pip 'pytorch=2.10=cpu*' 'torchvision=0.25=cpu*' 'torchcodec=0.10=cpu*'
	@"$(LEROBOT)/bin/pip" install --quiet --no-compile --requirement scripts/requirements/lerobot.txt

env-%:
	@$(PYTHON) scripts/environments.py $*
