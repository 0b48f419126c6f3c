"""`gcnsynth play`: a player, with one process that renders and one that plays."""
