"""The version of the library, and the recipe directory that it lies in."""

from pathlib import Path

VERSION = "0.3.0"
ROOT = Path(__file__).resolve().parents[2]  # meaningless for a library that pip installed
