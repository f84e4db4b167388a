"""Which GPUs torch can really use. One that it cannot is left out with a note, and the CPU takes its place."""

import functools
import re
import warnings
from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Gpus:
    kind: str = "cuda"
    """torch's name for them: "cuda", which ROCm's builds use too, or "mps"."""
    memory: dict[int, int] = field(default_factory=dict)
    """The bytes of each usable card, by its index."""
    notes: tuple[str, ...] = ()

    @property
    def first(self) -> str:
        """The device to compute on."""
        if not self.memory:
            return "cpu"
        return f"{self.kind}:{index}" if (index := min(self.memory)) else self.kind


def _first_line(cause: object) -> str:
    return str(cause).strip().partition("\n")[0].partition(" (Triggered internally")[0][:300].rstrip(".")


def _has_kernels_for(major: int, minor: int) -> bool:
    """Machine code runs on later cards of its generation, and PTX on all later cards."""
    matches = (re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name) for name in torch.cuda.get_arch_list())
    targets = [(match[1], int(match[2]), int(match[3])) for match in matches if match]
    for kind, built_major, built_minor in targets:
        if (built_major, built_minor) <= (major, minor) and (kind == "compute" or built_major == major):
            return True
    return not targets  # Nothing is known of a build that names none.


def _cuda_cards() -> Gpus:
    """This starts no work on a card, which would take some of its memory for as long as the process lives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            # Under a driver that is too old, cards are counted but are not available.
            if not torch.cuda.is_available() and (caught or torch.cuda.device_count()):
                raise RuntimeError(caught[0].message if caught else "its driver does not start")
            cards = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            mend = "Update the driver, or install a build of torch for it."
            return Gpus(
                notes=(f"Warning: torch cannot use the GPU ({_first_line(error)}), so the CPU is used. {mend}",)
            )
    usable = [
        index for index, card in enumerate(cards) if torch.version.hip or _has_kernels_for(card.major, card.minor)
    ]
    notes = tuple(
        f"Warning: this build of torch has no kernels for {card.name} (compute capability {card.major}.{card.minor}), "
        f"so {'that card is left out' if usable else 'the CPU is used'}. Install a build that supports it."
        for index, card in enumerate(cards)
        if index not in usable
    )
    return Gpus("cuda", {index: cards[index].total_memory for index in usable}, notes)


def _failure_on(device: str) -> str | None:
    """Why a small step of training does not work there."""
    try:
        with torch.inference_mode(False), torch.enable_grad():  # A program that predicts may have turned gradients off.
            weight = torch.ones(8, 8, device=device, requires_grad=True)
            (weight @ weight).sum().backward()
            torch.optim.AdamW([weight], lr=0.5, weight_decay=0, fused=True).step()
        return None if abs(weight.mean().item() - 0.5) < 1e-3 else "it computes wrong numbers"
    except (RuntimeError, AssertionError) as error:
        return _first_line(error)


def _tried(gpus: Gpus) -> Gpus:
    if gpus.memory and (failure := _failure_on(gpus.first)):
        return Gpus(notes=(*gpus.notes, f"Warning: torch cannot train on the GPU ({failure}), so the CPU is used."))
    return gpus


@functools.cache
def usable_gpus() -> Gpus:
    if torch.backends.mps.is_available():
        return _tried(Gpus("mps", {0: torch.mps.recommended_max_memory()}))
    return _cuda_cards()


@functools.cache
def tried_gpus() -> Gpus:
    """For a process that is about to compute. Only a real kernel shows whether ROCm supports a card."""
    return _tried(usable_gpus())


def best_device() -> str:
    return tried_gpus().first
