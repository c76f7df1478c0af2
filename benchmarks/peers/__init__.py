"""Published detectors, written from their papers' descriptions, for numeric inputs.

Each is built from `(reference, classes)`. Its `scan(accounts, inputs)` returns, for each account
that it flags, the position of the row that decided it.
"""

from benchmarks.peers.blacklight import Blacklight
from benchmarks.peers.fdinet import FDINet
from benchmarks.peers.prada import Prada

PEERS = {"PRADA": Prada, "FDINet": FDINet, "Blacklight": Blacklight}
