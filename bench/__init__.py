"""Races Lamina against its peers and prints Markdown tables: `python -m bench --help`."""
