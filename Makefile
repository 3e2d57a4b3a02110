# `make demo` and `make test` need only Python 3.11 or newer: they set everything else up in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo test trainers lint generate clean

# dsguard exits 1 when it finds errors. In the demo that is the point, and any other status is a failure.
CAUGHT := ; test $$? -eq 1
show = @printf '\n\033[1m$$ dsguard %s\033[0m\n' '$(1)'; $(BIN)/dsguard $(1)
THREE := --classes Car,Pedestrian,Cyclist

demo: $(VENV)/.installed
	@rm -rf $(DEMO)
	$(call show,check sample_data/broken/coco) $(CAUGHT)
	$(call show,check sample_data/broken/voc) $(CAUGHT)
	$(call show,check sample_data/broken/yolo --target ultralytics) $(CAUGHT)
	$(call show,check sample_data/broken/kitti $(THREE)) $(CAUGHT)
	$(call show,smoke sample_data/broken/kitti $(THREE) --raw) $(CAUGHT)
	$(call show,convert kitti coco sample_data/broken/kitti $(DEMO) $(THREE) --map Van=Car --drop-unlisted --skip-invalid)
	$(call show,check $(DEMO) --smoke)

# Two runs, because everything that forks is much slower in a process that has imported torch.
test: $(VENV)/.installed
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --ignore tests/smoke --ignore tests/evidence
	$(BIN)/python -m pytest --numprocesses 2 tests/smoke tests/evidence

# Ultralytics and transformers, for the tests that run other people's trainers. Without them those tests skip.
trainers: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[trainers]'

lint: $(VENV)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(VENV)/.installed
	$(BIN)/python schemas/generate.py

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dsguard needs Python 3.11 or newer: make PYTHON=python3.12 …")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[smoke,dev]'
	@touch $@

clean:
	rm -rf $(VENV) build dist
