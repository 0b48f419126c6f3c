"""A physically modelled piano."""
