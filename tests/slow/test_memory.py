"""The figures of docs/memory.md. Run with -rP to see them."""

import contextlib
import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from tests.agent.memory.support import MIB, by_gpu, model_trace, program_trace
from tests.support.cli import ROOT, write_model
from tests.support.commands import write_program
from tests.support.rehearsal import PYTHON, judged, target_for
from torchdoctor.facts import Capacity, seen
from torchdoctor.knowledge.memory import GIB
from torchdoctor.rules.model.out_of_memory import RULE

pytestmark = pytest.mark.slow
PROGRAMS = ROOT / "tests/agent/memory"


def measured(tmp_path, *args):
    """The report, and the CPU seconds and peak resident bytes of the whole process tree."""
    report, before, most = tmp_path / "report.json", os.times(), 0
    tool = psutil.Popen(
        [sys.executable, "-m", "torchdoctor", "run", "--format", "json", "--output", report, *args],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
    )
    while tool.poll() is None:
        with contextlib.suppress(psutil.Error):
            most = max(most, sum(p.memory_info().rss for p in (tool, *tool.children(True))))
        time.sleep(0.05)
    return json.loads(report.read_text()), sum(os.times()[2:4]) - sum(before[2:4]), most


@pytest.mark.skipif(os.name == "nt", reason="Windows does not add up its children's CPU time")
@pytest.mark.parametrize(
    ("dtype", "batch", "device", "verdict"),
    [
        ("bfloat16", 1, "rtx4090", "fail"),
        ("bfloat16", 1, "h200", "pass"),
        ("bfloat16", 8, "a100", "fail"),
        ("float32", 1, "h200", "pass"),
    ],
)
def test_llama_7b(tmp_path, dtype, batch, device, verdict):
    command = [PYTHON, ROOT / "examples/llama_7b.py", str(batch), dtype]
    report, seconds, held = measured(tmp_path, "--shapes-only", "--device", device, "--", *command)
    memory = report["rehearsal"]["memory"]
    print(f"\n{dtype}, batch {batch}, {device}: {memory['peak_bytes'] / GIB:.1f} GiB,", end=" ")
    print(f"{memory['activations_bytes'] / GIB:.1f} of activations;", end=" ")
    print(f"ours {held / MIB:.0f} MiB, {seconds:.0f} CPU s")
    found = [f["severity"] for f in report["findings"] if f["rule"] == RULE.id]
    assert (report["verdict"], found) == (verdict, ["error"] if verdict == "fail" else [])
    per_weight = 2 if dtype == "bfloat16" else 4
    assert memory["weights_bytes"] == pytest.approx(6_738_415_616 * per_weight, rel=1e-6)
    assert batch == 1 or memory["peak_bytes"] - memory["activations_bytes"] < 80 * GIB
    assert held < GIB and seconds < 30


def test_five_architectures_agree_with_memtracker():
    program = PROGRAMS / "five_models.py"
    plain = subprocess.run(
        [PYTHON, program], env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}, capture_output=True
    )
    assert plain.returncode == 0, plain.stderr.decode()
    tracked = json.loads(plain.stdout)
    full, shapes = (
        by_gpu(program_trace(program, "5xa100", shapes_only=mode, steps=100))
        for mode in (False, True)
    )
    rows = [
        (n, size, full[at].peak, shapes[at].peak) for at, (n, size) in enumerate(tracked.items())
    ]
    for name, *sizes in rows:
        print(name, *(f"{size / MIB:.1f}" for size in sizes))
    for _, independent, rehearsed, on_shapes in rows:
        assert rehearsed == pytest.approx(independent, rel=0.05)
        assert on_shapes == pytest.approx(rehearsed, rel=0.02)


VARIANTS = """
import transformers as hf
sizes = dict(hidden_size=1024, num_hidden_layers=6, num_attention_heads=16, use_cache=False)
kind = sys.argv[1]
for gpu, variant in enumerate(sys.argv[2:]):
    batch, _, change = variant.partition("+")
    config = hf.AutoConfig.for_model(kind, **sizes, intermediate_size=3072)
    model = hf.AutoModelForCausalLM.from_config(config).train()
    model = model.to(gpu, torch.bfloat16 if change == "bf16" else None)
    if change == "checkpoint":
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        ids = torch.zeros(int(batch), 512, dtype=torch.int64, device=gpu)
        model(input_ids=ids, labels=ids).loss.backward(), optimizer.step(), optimizer.zero_grad()
"""


@pytest.mark.parametrize("kind", ["llama", "bert"])
def test_the_fixes_numbers_hold_in_a_rerun(tmp_path, kind):
    path = write_program(tmp_path, VARIANTS)

    def findings(trace, *uses):
        target = replace(target_for("a100"), capacity=Capacity(12 * GIB))
        return list(RULE.check(target, replace(trace, memory=uses)))

    first = program_trace(path, "a100", kind, 64, shapes_only=True, steps=100)
    (finding,) = findings(first, *first.memory)
    said, batch = finding.evidence, finding.evidence["largest_batch"]
    # What the allocator loses rises and falls with the batch, so a little more can fit too.
    variants = (batch, batch * 6 // 5, "64+bf16", "64+checkpoint")
    again = program_trace(path, "4xa100", kind, *variants, shapes_only=True, steps=100)
    fits, too_many, half, checkpointed = again.memory
    promised = [
        said[f"peak_{way}_bytes"] for way in ("at_largest_batch", "in_bfloat16", "checkpointed")
    ]
    ratios = [
        size / use.peak for size, use in zip(promised, (fits, half, checkpointed), strict=True)
    ]
    print(f"\n{kind}: batch {batch}; promised / rerun:", *(f"{ratio:.3f}" for ratio in ratios))
    assert not findings(again, fits) and findings(again, too_many)
    assert ratios[0] == pytest.approx(1, abs=0.01)
    assert ratios[1:] == pytest.approx([1, 1], abs=0.1)
    assert not [f for f in judged(first, said["smallest_gpu"]).findings if f.rule == RULE.id]


SAVE = """
import json, torch, transformers as hf
sizes = dict(hidden_size=512, intermediate_size=1024, num_hidden_layers=2, num_attention_heads=8)
model = hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=2**17, tie_word_embeddings=True, **sizes))
model.save_pretrained("whole"), model.save_pretrained("shards", max_shard_size="5MB")
state = model.state_dict()
for folder in ("bin", "bin_shards"):
    model.config.save_pretrained(folder)
torch.save(state, "bin/pytorch_model.bin")
files = {name: f"part{int('layers' in name)}.bin" for name in state}
for file in set(files.values()):
    torch.save({name: state[name] for name in state if files[name] == file}, f"bin_shards/{file}")
json.dump({"metadata": {}, "weight_map": files}, open("bin_shards/pytorch_model.bin.index.json", "w"))
print(sum(p.numel() for p in model.parameters()))
"""
LOAD = """
import psutil, transformers as hf
from torchdoctor.facts import seen
hf.AutoModelForCausalLM.from_pretrained("whole")  # so that its imports are done
process, models = psutil.Process(), []
held, read = process.memory_info().rss, process.io_counters().read_chars
for gpu, folder in enumerate(["whole", "shards", "bin", "bin_shards"]):
    models.append(hf.AutoModelForCausalLM.from_pretrained(folder).to(gpu))
models.append(hf.AutoModelForCausalLM.from_pretrained("shards", device_map=4))
assert process.memory_info().rss - held < 2**26 and process.io_counters().read_chars - read < 2**26
for model in models:
    assert model.lm_head.weight is model.model.embed_tokens.weight
    ids = torch.ones(1, 8, dtype=torch.int64, device=model.device)
    step(model, model(input_ids=ids, labels=ids).loss)
model.save_pretrained("tuned")
assert hf.AutoModelForCausalLM.from_pretrained("tuned").lm_head.weight.shape == (2**17, 512)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux how much was read")
def test_from_pretrained_reads_no_weights(tmp_path):
    count = int(subprocess.check_output([PYTHON, "-c", SAVE], cwd=tmp_path))
    trace = program_trace(write_program(tmp_path, LOAD), "5xa100", shapes_only=True, steps=100)
    assert [use.weights for use in trace.memory] == pytest.approx([4 * count] * 5, rel=1e-4)
    assert not trace.mismatches


@pytest.mark.parametrize("device", ["a100", "mps"])
@pytest.mark.parametrize("name", ["hf_trainer", "lightning_fit", "peft_lora"])
def test_frameworks_train_on_shapes_alone(tmp_path, name, device):
    path = tmp_path / "train.py"
    path.write_text((ROOT / f"tests/programs/{name}.py").read_text())
    trace = program_trace(path, device, shapes_only=True)
    assert {"optimizer", "save"} <= set(trace.phases)
    assert not [f for f in judged(trace, device).findings if f.severity != "note"]


@pytest.mark.parametrize("shapes_only", [False, True])
def test_ddp_holds_its_buckets_and_still_finds_unused_parameters(tmp_path, shapes_only):
    source = """
    dist.init_process_group("nccl")
    rank = dist.get_rank()
    net = nn.Linear(1024, 1024, bias=False)
    net.unused = nn.Linear(1, 1, bias=False)
    model = nn.parallel.DistributedDataParallel(net.to(rank), device_ids=[rank])
    for _ in range(3):
        loss = model(torch.ones(1, 1024)).sum()
        step(model, loss), dist.all_reduce(loss.detach())
    dist.barrier()
    """
    launcher = (PYTHON, "-m", "torch.distributed.run", "--standalone", "--nproc_per_node=2")
    path = write_program(tmp_path, source)
    trace = program_trace(path, "2xa100", shapes_only=shapes_only, steps=100, launcher=launcher)
    assert [round(use.gradients / MIB) for use in trace.memory] == [8, 8]
    assert trace.saw(seen.DdpUnused)


def test_check_judges_a_mixture_of_experts(tmp_path):
    source = "import transformers as hf\ndef model(): return hf.MixtralForCausalLM(hf.MixtralConfig(num_hidden_layers=4))"
    path = write_model(tmp_path, source)
    trace = model_trace(f"{path}:model", "a100", "input_ids=1x512:int64", shapes_only=True)
    assert [f.severity for f in judged(trace, "a100").findings if f.rule == RULE.id] == ["error"]


def test_check_rules_out_an_a100_by_the_activations_of_a_given_batch(tmp_path):
    source = "import transformers as hf\ndef model(): return hf.LlamaForCausalLM(hf.LlamaConfig()).bfloat16()"
    path = write_model(tmp_path, source)
    trace = model_trace(f"{path}:model", "a100", "input_ids=8x2048:int64", shapes_only=True)
    (finding,) = (f for f in judged(trace, "a100").findings if f.rule == RULE.id)
    assert finding.severity == "error"  # although the mask was not given
    assert not [fix for fix in finding.fixes if "bf16" in fix.title]


@pytest.mark.skipif(sys.platform != "linux", reason="other allocators keep freed memory longer")
@pytest.mark.parametrize("shapes_only", [False, True])
def test_our_memory_does_not_grow_with_the_steps(tmp_path, shapes_only):
    source = """
    import psutil
    model, data = nn.Sequential(nn.Linear(8, 8), nn.Dropout()).to(device), torch.ones(4000, 8).to(device)
    for at in range(3000):
        step(model, model(data[at : at + 4]).sum())
        torch.device("mps"), nn.ReLU()
        if at == 300:
            early = psutil.Process().memory_info().rss
    assert psutil.Process().memory_info().rss - early < 2**21, psutil.Process().memory_info().rss - early
    """
    trace = program_trace(
        write_program(tmp_path, source), "a100", shapes_only=shapes_only, steps=5000
    )
    assert trace.steps == 3000 and len(trace.ops) < 200
