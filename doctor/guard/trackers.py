"""The variables that keep experiment trackers from publishing a rehearsal."""

from pathlib import Path


def switches(scratch: Path) -> dict[str, str]:
    """What they would store goes under `scratch`."""
    local = scratch / "trackers"
    local.mkdir()
    return {
        # Not WANDB_DISABLED, with which Trainer refuses report_to="wandb".
        "WANDB_MODE": "disabled",
        "SWANLAB_MODE": "disabled",
        "NEPTUNE_MODE": "offline",
        "NEPTUNE_DATA_DIRECTORY": str(local / "neptune"),
        "CLEARML_OFFLINE_MODE": "1",
        "COMET_AUTO_LOG_DISABLE": "1",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": str(local / "comet"),
        # These have no switch, so they get a store that is thrown away.
        "MLFLOW_TRACKING_URI": (local / "mlflow").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "TRACKIO_DIR": str(local / "trackio"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
