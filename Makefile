# `make demo` and `make test` need only Python 3.11 or newer: they set everything else up in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
export TRAINERS_ENV ?= build/trainers
export YOLOX_SOURCE ?= build/yolox
export DATUMARO ?= build/datumaro

.PHONY: demo test evidence trainers conda-trainers lint generate clean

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
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --ignore tests/smoke --ignore tests/audit --ignore tests/evidence
	$(BIN)/python -m pytest --numprocesses 2 tests/smoke tests/audit

# Other people's loaders and trainers, and the audit's own model, run for real.
evidence: trainers conda-trainers $(YOLOX_SOURCE)/yolox $(DATUMARO)/.installed
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal tests/evidence

trainers: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable '.[trainers,readers]'

# YOLOX's release pins packages that no longer install, so it is only unpacked.
$(YOLOX_SOURCE)/yolox: | $(VENV)/.installed
	$(BIN)/python -m pip download --quiet --no-deps --no-build-isolation --dest $(YOLOX_SOURCE) yolox==0.3.0
	tar --extract --strip-components 1 --directory $(YOLOX_SOURCE) --file $(YOLOX_SOURCE)/yolox-0.3.0.tar.gz

# detectron2 and MMDetection have compiled parts, which conda-forge builds for an older Python and torch.
conda-trainers: $(TRAINERS_ENV)/.installed
$(TRAINERS_ENV)/.installed:
	@command -v micromamba >/dev/null || { echo 'make evidence needs micromamba'; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(TRAINERS_ENV)) --channel conda-forge python=3.10 \
	    'pytorch=2.1.*=cpu*' torchvision 'detectron2=*=cpu*' 'mmcv=2.1.0=cpu*' mmdet 'numpy<2' 'setuptools<70'
	@touch $@

# Datumaro asks for an older pandas and OpenCV, and reads DOTA with the ones that are there. So it is kept apart.
$(DATUMARO)/.installed: | trainers
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --upgrade --target $(DATUMARO) 'datumaro==1.13.*' \
	    cachetools defusedxml imagesize json-stream json-stream-rs-tokenizer lxml orjson ruamel.yaml shapely
	@touch $@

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
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --editable '.[smoke,audit,dev]'
	@touch $@

clean:
	rm -rf $(VENV) build dist
