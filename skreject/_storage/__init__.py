"""How an estimator is stored: a format version, its state as tagged dicts, and a checksum."""

from skreject._storage.checks import raise_damaged
from skreject._storage.estimator import FORMAT_VERSION, Stored, publish
from skreject._storage.tags import TAG_KEY, pack, stage, stored, unpack

__all__ = [
    "FORMAT_VERSION",
    "TAG_KEY",
    "Stored",
    "pack",
    "publish",
    "raise_damaged",
    "stage",
    "stored",
    "unpack",
]
