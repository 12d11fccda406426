"""The networks on a GPU: `python -m benchmarks.gpu [SECTION...]`, on random inputs.

It needs only torch, Lightning, torch-geometric and NumPy. The baseline is plain CrossLinear in
eager PyTorch, at the faster of TF32 and bfloat16. Run `ddp` under `torchrun --nproc-per-node N`.
"""

import statistics
import sys
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from fusion_core.elm.ensemble.nn.network import StateNetwork
from fusion_core.elm.ensemble.nn.training import EnsembleModule, TrainingData
from fusion_core.elm.nn.backbones import BUILTIN_BACKBONES
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.devices import CapturedFunction, use_full_precision
from fusion_core.elm.nn.inference import WindowEncoder, WindowPredictor
from fusion_core.elm.nn.knowledge_encoder import KnowledgeEncoder, Scaler
from fusion_core.elm.nn.lightning_module import KgfTrainingModule, OptimizationConfig
from fusion_core.elm.nn.losses import KgfLoss
from fusion_core.elm.nn.network import Network
from fusion_core.elm.nn.random_inputs import (
    CASE_COUNT,
    EVIDENCE_COUNT,
    NEIGHBOR_COUNT,
    PROTOTYPE_COUNT,
    create_random_knowledge,
    create_random_windows,
)
from fusion_core.elm.nn.trainer import TrainerConfig, TrainingModule, fit_module

CONFIG = NetworkConfig(window_length=100, channel_count=18, class_count=4)
BATCH_SIZE = 192
ENSEMBLE_FEATURE_COUNT = 128
ENSEMBLE_WIDTH = 32


def create_network(name: str, guided: bool = True) -> Network:
    torch.manual_seed(0)
    knowledge = create_random_knowledge() if guided else None
    return Network(CONFIG, BUILTIN_BACKBONES[name](CONFIG), knowledge)


def create_kgf_module(
    config: TrainerConfig, batch_size: int = BATCH_SIZE, name: str = "compact"
) -> TrainingModule:
    return KgfTrainingModule(
        config,
        OptimizationConfig(batch_size, closed_gate_epoch_count=1, level_jitter=0.7),
        create_network(name),
        KgfLoss(torch.ones(4), torch.eye(4)[-1]),
        create_random_windows(CONFIG, 20_000),
        create_random_windows(CONFIG, 200),
    )


def create_ensemble_module(
    config: TrainerConfig, batch_size: int = BATCH_SIZE, member_count: int = 1, length: int = 100
) -> TrainingModule:
    torch.manual_seed(0)
    features = torch.randn(512, length, 2, ENSEMBLE_FEATURE_COUNT)
    feature_indices = torch.arange(ENSEMBLE_FEATURE_COUNT)
    data = TrainingData(
        features=features,
        labels=features[:, :, 0, :4].argmax(-1),
        batches=torch.randint(512, (config.step_count, member_count, batch_size)),
        normalization=torch.tensor([0.0, 1, 0, 1])[:, None].repeat(1, ENSEMBLE_FEATURE_COUNT),
        channels=feature_indices % 4,
        is_level=feature_indices < 4,
        scales_with_gain=feature_indices >= 4,
        dropout_rates=torch.full((4,), 0.1),
    )
    return EnsembleModule(config, data, ENSEMBLE_WIDTH, CONFIG.class_count, learning_rate=0.02)


def create_predictor(name: str, accelerator: str) -> WindowPredictor:
    network = create_network(name).eval()
    for fusion in network.feature_fusions.values():
        fusion.scale.data.fill_(1)
    column_count = CONFIG.channel_count + EVIDENCE_COUNT
    knowledge = KnowledgeEncoder(
        Scaler(torch.zeros(column_count).double(), torch.ones(column_count).double(), 18),
        patterns=2 * torch.rand(PROTOTYPE_COUNT, EVIDENCE_COUNT) - 1,
        case_keys=0.1 * torch.randn(CASE_COUNT, EVIDENCE_COUNT + 2 * CONFIG.channel_count),
        case_shots=torch.arange(CASE_COUNT) % 100,
    )
    encoder = WindowEncoder(knowledge, CONFIG.window_length, NEIGHBOR_COUNT)
    return WindowPredictor(network, encoder, accelerator)


def predict_shot(predictor: WindowPredictor, values: Tensor) -> Tensor:
    """Return causal probabilities from unscaled host rows, retrieval included."""
    weights = torch.eye(CONFIG.window_length)[-1]
    return predictor.stitch_probabilities(values, torch.arange(len(values)), 1, weights)[0]


def measure_rate(function: Callable[[], object], item_count: int, call_count: int = 30) -> float:
    """Return the median items per second over 5 rounds, after one round of warm-up."""
    rates = []
    for _ in range(6):
        start_time = time.perf_counter()
        for _ in range(call_count):
            function()
        torch.cuda.synchronize()
        rates.append(item_count * call_count / (time.perf_counter() - start_time))
    return statistics.median(rates[1:])


def measure_baseline(training: bool) -> float:
    network = create_network("crosslinear", guided=False).cuda().train(training)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    windows = create_random_windows(CONFIG, BATCH_SIZE).move_to(torch.device("cuda"))
    signals, labels, _ = next(windows.iterate_batches(BATCH_SIZE))

    def run_step(use_bfloat16: bool) -> None:
        with torch.autocast("cuda", torch.bfloat16, use_bfloat16), torch.set_grad_enabled(training):
            logits = network(signals).logits
            loss = functional.cross_entropy(logits.mT, labels) if training else None
        if loss is not None:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    torch.backends.cuda.matmul.allow_tf32 = True
    rate = max(measure_rate(partial(run_step, flag), BATCH_SIZE) for flag in (False, True))
    torch.backends.cuda.matmul.allow_tf32 = False
    return rate


def print_rates(title: str, baseline_rate: float, rates: dict[str, float]) -> None:
    print(f"{title}, windows/s at batch {BATCH_SIZE}")
    for name, rate in ({"baseline": baseline_rate} | rates).items():
        print(f"  {name:52} {rate:12,.0f} {rate / baseline_rate:6.2f} x", flush=True)


def report_inference() -> None:
    windows = create_random_windows(CONFIG, BATCH_SIZE).move_to(torch.device("cuda"))
    signals, _, features = next(windows.iterate_batches(BATCH_SIZE))
    ensemble = StateNetwork(ENSEMBLE_FEATURE_COUNT, ENSEMBLE_WIDTH, 4).cuda().eval()
    sequences = torch.randn(2, 100, BATCH_SIZE, ENSEMBLE_FEATURE_COUNT, device="cuda")
    functions = {
        "guided compact": partial(create_network("compact").cuda().eval(), signals, features),
        "default network, one member": partial(ensemble, sequences),
    }
    rates = {}
    with torch.no_grad(), use_full_precision():
        for name, function in functions.items():
            rates[f"{name}, eager"] = measure_rate(function, BATCH_SIZE)
            rates[f"{name}, CUDA graph"] = measure_rate(CapturedFunction(function), BATCH_SIZE)
    values = torch.randn(8700, CONFIG.channel_count + EVIDENCE_COUNT + 1)
    predict = partial(predict_shot, create_predictor("compact", "gpu"), values)
    rates["guided compact, whole shot as in predict --causal"] = measure_rate(predict, 8700, 3)
    print_rates("inference", measure_baseline(training=False), rates)


def measure_training_rate(module: TrainingModule) -> float:
    """Time the epochs after the first under Lightning, with batch gathering and validation."""
    timestamps = {}

    def record_time(completed_count: int, total_count: int) -> None:
        if completed_count in (module.config.steps_per_epoch, total_count):
            torch.cuda.synchronize()
            timestamps[completed_count] = time.perf_counter()

    module.report_progress = record_time
    fit_module(module)
    (first_step, first_time), (last_step, last_time) = timestamps.items()
    return BATCH_SIZE * (last_step - first_step) / (last_time - first_time)


def report_training() -> None:
    config = TrainerConfig(3, 256, device_type="cuda")
    rates = {
        "guided compact": measure_training_rate(create_kgf_module(config)),
        "default network, one member": measure_training_rate(create_ensemble_module(config)),
    }
    print_rates("training", measure_baseline(training=True), rates)


def fit_weights(module: TrainingModule) -> Tensor:
    fit_module(module)
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


def report_determinism() -> None:
    config = TrainerConfig(2, 8, device_type="cuda")
    factories = {name: partial(create_kgf_module, config, 32, name) for name in BUILTIN_BACKBONES}
    for name, create_module in (
        {"default network": partial(create_ensemble_module, config, 32, 2)} | factories
    ).items():
        weights = fit_weights(create_module())
        is_identical = torch.equal(weights, fit_weights(create_module()))
        eager = create_module()
        eager.is_capturable = False
        difference = (weights - fit_weights(eager)).abs().max()
        print(f"  {name:16} rerun identical: {is_identical}; graph - eager: {difference:.1e}")


def report_agreement() -> None:
    values = torch.randn(400, CONFIG.channel_count + EVIDENCE_COUNT + 1)
    values[100:150, 3] = torch.nan
    for name in BUILTIN_BACKBONES:
        on_cpu, on_gpu = (predict_shot(create_predictor(name, a), values) for a in ("cpu", "gpu"))
        print(f"  {name:16} largest probability difference: {(on_cpu - on_gpu).abs().max():.1e}")
    network = StateNetwork(ENSEMBLE_FEATURE_COUNT, ENSEMBLE_WIDTH, 4).eval()
    sequences = torch.randn(2, 400, 4, ENSEMBLE_FEATURE_COUNT)
    with torch.no_grad(), use_full_precision():
        on_gpu = deepcopy(network).cuda()(sequences.cuda()).softmax(1).cpu()
        difference = (network(sequences).softmax(1) - on_gpu).abs().max()
    print(f"  {'default network':16} largest probability difference: {difference:.1e}")


def report_fit_times() -> None:
    """Time the default fits. The first includes CUDA's start-up if this section runs first."""
    thread_count = torch.get_num_threads()
    for device_type in ("cuda", "cpu"):
        modules = {
            "guided compact": create_kgf_module(TrainerConfig(12, 96, 0, device_type), 64),
            "default network": create_ensemble_module(
                TrainerConfig(8, 30, 0, device_type), 32, member_count=5, length=64
            ),
        }
        for name, module in modules.items():
            # As in the product, the default network trains on one CPU thread.
            torch.set_num_threads(1 if name == "default network" else thread_count)
            start_time = time.perf_counter()
            fit_module(module)
            print(f"  {name:16} on {device_type}: {time.perf_counter() - start_time:.1f} s")
    torch.set_num_threads(thread_count)


def report_ddp() -> None:
    module = create_kgf_module(TrainerConfig(3, 128, device_type="cuda", devices="auto"))
    rate = measure_training_rate(module)
    strategy = f"{type(module.trainer.strategy).__name__} x {module.trainer.world_size}"
    print(f"  {strategy}: {rate:,.0f} windows/s, epoch losses {module.epoch_losses}")


SECTIONS = {
    "fit": report_fit_times,
    "training": report_training,
    "inference": report_inference,
    "agreement": report_agreement,
    "determinism": report_determinism,
    "ddp": report_ddp,
}


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    for name in sys.argv[1:] or SECTIONS:
        print(f"{name}:", flush=True)
        SECTIONS[name]()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")


if __name__ == "__main__":
    main()
