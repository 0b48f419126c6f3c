"""The view of `play` and `live` in a terminal, and the keys that control them."""
