"""Advice that several rules and signs give."""

from ..facts import Fix

MPS_FALLBACK = Fix(
    "env",
    "Let the missing op run on the CPU. Only this op leaves the GPU; the rest stays on MPS. "
    "Set the variable before torch is imported",
    env={"PYTORCH_ENABLE_MPS_FALLBACK": "1"},
)
NAME_A_GPU = "To judge another machine, name its GPU, as in --device a100"
ON_THE_CPU = "Run this step on the CPU"
FOLLOW_AN_INPUT = "Take the device from an input, as in .to(x.device)"
NO_WORKERS = "Load data in the main process: num_workers=0, or the program's flag for it"
FLOAT16_BEFORE_AMPERE = "Use float16 with a GradScaler on GPUs before sm_80"
MORE_ATTENTION = "Allow SDPBackend.MATH and EFFICIENT_ATTENTION too, so that torch can choose"
