"""What a quick member adds to the logits of its text: a linear term in the features, and maybe trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from ..arrays import Array
from ..rows.feature import Feature
from .trees import Trees
from .vectors import linear_inputs, tree_inputs


@dataclass(frozen=True, eq=False)
class FeatureHead:
    features: Sequence[Feature]
    weight: Array
    """The `linear_inputs` by the labels."""
    bias: Array
    trees: Trees | None = None
    """They correct the linear model's logits."""

    def logits(self, text_logits: Array, values: Array) -> Array:
        logits = text_logits + linear_inputs(self.features, values) @ self.weight + self.bias
        if self.trees is None:
            return logits
        return logits + self.trees.outputs(tree_inputs(self.features, values, text_logits, logits))

    def arrays(self) -> dict[str, Array]:
        return {"weight": self.weight, "bias": self.bias} | (vars(self.trees) if self.trees else {})

    @classmethod
    def of(cls, features: Sequence[Feature], arrays: Mapping[str, Array]) -> "FeatureHead":
        trees = Trees(**{each.name: arrays[each.name] for each in fields(Trees)}) if "roots" in arrays else None
        return cls(features, arrays["weight"], arrays["bias"], trees)
