"""The parts of the page. Each has a `build(view)` that draws it."""
