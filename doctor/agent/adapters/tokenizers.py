"""tokenizers opens its files in Rust."""

from typing import Any

from ..adapter import Adapter, Context, redirecting
from ..hooks import around


def _save_vocabulary_in_python(tokenizers: Any, context: Context) -> None:
    """Model.save takes a folder, and chooses the files' names itself."""
    if not context.shadow:
        return
    import shutil
    import tempfile

    @around(tokenizers.models.Model, "save")
    def through_a_copy(save: Any, model: Any, folder: Any, *args: Any, **options: Any) -> Any:
        with tempfile.TemporaryDirectory() as between:
            return [shutil.copy(file, folder) for file in save(model, between, *args, **options)]


ADAPTERS = [
    Adapter("tokenizers", redirecting("Tokenizer.save", 1, "path", "replace")),
    Adapter("tokenizers", redirecting("Tokenizer.from_file", 0, "path", "read")),
    Adapter("tokenizers", _save_vocabulary_in_python),
]
