"""A preset in, a sample library out. `library.write` does it."""
