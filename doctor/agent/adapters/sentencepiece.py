"""SentencePiece reads its model in C++."""

from ..adapter import Adapter, redirecting

ADAPTERS = [
    Adapter("sentencepiece", redirecting("SentencePieceProcessor.LoadFromFile", 1, "arg", "read"))
]
