"""The commands of `python -m fastcls`."""
