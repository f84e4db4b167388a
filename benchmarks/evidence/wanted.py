"""The curves that the table should hold, the most telling first. Each is the arguments of a `Curve`."""

from itertools import product

from benchmarks.evidence.tasks import TASKS
from tune_almen.tuning.strategies.automatic.shortlist import SHALLOW

MINILM, MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
MINILM_3 = SHALLOW.name
E5, MODERNBERT = "intfloat/e5-small-v2", "answerdotai/ModernBERT-base"
DEBERTA_XSMALL, DEBERTA = "cross-encoder/nli-deberta-v3-xsmall", "cross-encoder/nli-deberta-v3-base"
DISTILROBERTA, ROBERTA = "distilbert/distilroberta-base", "FacebookAI/roberta-base"
MULTILINGUAL_MINILM, XLMR = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "FacebookAI/xlm-roberta-base"

CHINESE = ["chinese-reviews"]
ENGLISH = [name for name in TASKS if name not in CHINESE]
MAIN = [name for name in ENGLISH if "/" not in name]
FEW = ["banking77", "irony", "comve-a", "wnut17"]
"""For what is too dear to run on all."""
TOGETHER = ([0.0], [1.0], [1])

WANTED = [
    *product(TASKS, ["n-grams"], [""], [4000]),
    *product(ENGLISH, ["probe"], [MINILM], [3200]),
    *product(MAIN, ["probe"], [DEBERTA_XSMALL, DISTILROBERTA, E5], [400]),
    *product(CHINESE, ["probe"], [MULTILINGUAL_MINILM], [1600]),
    *product(MAIN, ["tune"], [MINILM], [3200]),
    *product(FEW, ["probe"], [MPNET, ROBERTA, DEBERTA], [400]),
    *product(FEW, ["tune"], [DEBERTA_XSMALL, DISTILROBERTA], [1600], [0.5]),
    *product(MAIN, ["probe"], [MINILM_3], [800]),
    *product(["counterfactual", "goemotions", "stsb"], ["tune"], [MINILM_3], [1600]),
    *product(["irony", "sick", "stsb"], ["tune"], [MINILM], [3200], [0.5], [1.0, 2.0]),
    *product(["counterfactual", "sick"], ["tune"], [DEBERTA_XSMALL], [1600], [0.5]),
    *product(FEW, ["probe"], [MODERNBERT], [400]),
    *product(CHINESE, ["tune"], [MULTILINGUAL_MINILM], [1600], [0.5]),
    *product(["irony", "sick", "stsb"], ["tune"], [MINILM], [3200], [0.5], [0.5]),
    *product(MAIN, ["tune"], [DEBERTA_XSMALL, DISTILROBERTA], [1600], [0.5]),
    *product(["sick", "stsb", "sick/relatedness"], ["probe"], [MINILM], [3200], *TOGETHER),
    *product(["sick", "stsb"], ["probe"], [DISTILROBERTA, E5], [400], *TOGETHER),
    *product(["sick", "stsb"], ["probe"], [MINILM_3], [800], *TOGETHER),
    *product(CHINESE, ["probe"], [XLMR], [400]),
    *product(FEW, ["tune"], [E5, ROBERTA, DEBERTA], [1600], [0.5]),
]
