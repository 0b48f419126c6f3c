PYTHON ?= python3
BIN := .venv/bin
NO_SOUND_DEVICE := 3
# import-linter compares siblings, so it misses a circle through a folder's own __init__.py.
NO_IMPORT_CYCLES := import graphlib, grimp; graph = grimp.build_graph("gcnsynth"); \
	imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}; \
	graphlib.TopologicalSorter(imports).prepare()

.PHONY: demo gui test test-windows lint

# Plays the demo, or writes it to moonlight.wav where there is nothing to play it on.
demo: .venv/installed
	@$(BIN)/gcnsynth play demos/moonlight.mid; status=$$?; \
	[ $$status = $(NO_SOUND_DEVICE) ] || exit $$status; \
	$(BIN)/gcnsynth render demos/moonlight.mid -o moonlight.wav && echo "The demo is in moonlight.wav"

gui: .venv/installed-gui
	@$(BIN)/gcnsynth gui

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

# The assembly kernel runs only on Linux, and its tests need the assembler, so they are left out.
test-windows:
	.ci/wine -m pytest -q -n 2 --dist loadfile -p no:cacheprovider --ignore tests/backends/gcn

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -c '$(NO_IMPORT_CYCLES)'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-gui: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[gui]'
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/installed .venv/installed-gui
