"""Describes what Lamina's users may rely on, as entries: a dict from a name to its description.

The .txt files here record the entries so far, and test_interface.py holds each build to them.
"""
