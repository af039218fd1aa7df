"""Keeps data sets off the Hub."""

from ..adapter import Adapter, not_pushing

ADAPTERS = [
    Adapter("datasets.arrow_dataset", not_pushing("Dataset")),
    Adapter("datasets.dataset_dict", not_pushing("DatasetDict")),
    Adapter("datasets.dataset_dict", not_pushing("IterableDatasetDict")),
    Adapter("datasets.iterable_dataset", not_pushing("IterableDataset")),
]
