"""Measures of single notes and of whole music, recorded or rendered. Nothing here makes sound."""
