"""Keeps pipelines off the Hub."""

from ..adapter import Adapter, not_pushing

ADAPTERS = [Adapter("diffusers.utils.hub_utils", not_pushing("PushToHubMixin"))]
