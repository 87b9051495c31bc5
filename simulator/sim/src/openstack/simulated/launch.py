"""Runs the service that the one argument names."""

import gc
import importlib
import sys

# Importing makes millions of objects that all stay. By default they are searched for garbage
# over and over.
gc.set_threshold(100_000, 50, 100)
# Some services take any argument for their own.
importlib.import_module(f"simulated.{sys.argv.pop()}")
