"""Long documents: the search with no settings beside TF-IDF on the whole text, and time and memory by length."""

import argparse
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import tokenize
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from benchmarks.commands import SMALL_BACKBONE, timed, timed_search
from benchmarks.long_sets import LONG_SETS, Splits
from benchmarks.measures import peak_bytes
from tune_almen.formatting import TextTable
from tune_almen.quick.ngrams import IN_PASSAGES, WHOLE_TEXT, ngram_features
from tune_almen.quick.vocabulary import LEAST_GROUPS, vocabulary_of
from tune_almen.training.linear import LinearProblem

WORDS = 700
FITTED_ROWS, ENCODED_ROWS = 100, 10


def accuracy(answers: np.ndarray | pd.Series, rows: pd.DataFrame) -> str:
    return f"{100 * np.mean(np.asarray(answers) == rows['label'].to_numpy()):.1f}"


def tf_idf_scores(splits: Splits) -> dict[str, str]:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    train, test = vectorizer.fit_transform(splits["train"]["text"]), vectorizer.transform(splits["test"]["text"])
    models = {
        "TF-IDF, linear": LogisticRegression(C=10, max_iter=1000),
        "TF-IDF, forest": RandomForestClassifier(300, random_state=0, n_jobs=-1),
    }
    return {
        name: accuracy(model.fit(train, splits["train"]["label"]).predict(test), splits["test"])
        for name, model in models.items()
    }


def our_score(splits: Splits, budget: str, folder: Path) -> dict[str, str]:
    """It prints what the search decided, and how each member did."""
    folder.mkdir(parents=True)
    for name, rows in splits.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    files = ["--train", folder / "train.csv", "--test", folder / "test.csv"]
    seconds, run = timed_search(folder / "run", *files, "--time-budget", budget)
    timed("ensemble.fit", run.folder)
    print(*run.record["automatic"]["reasons"], sep="\n")
    for member in run.all_members():
        answers = np.array(run.task.labels)[member.logits("test").values.argmax(axis=1)]
        print(f"  {member.info.name}: {accuracy(answers, splits['test'])}, reading {member.info.share_read:.0%}")
    answers = pd.read_csv(run.ensemble_folder / "test_predictions.csv")["prediction"]
    return {"ours": accuracy(answers, splits["test"]), "our seconds": f"{seconds:.0f}"}


def fitting_ngrams(rows: Split, info: TaskInfo) -> Callable[[], object]:
    def work() -> None:
        for setting in (WHOLE_TEXT, IN_PASSAGES):
            vocabulary = vocabulary_of(rows, info, LEAST_GROUPS, letters=setting is WHOLE_TEXT)
            features = ngram_features(vocabulary, rows, info, setting)
            LinearProblem(features, rows.known_labels, len(info.labels), "cross-entropy").solve(0.05)

    return work


def encoding(rows: Split, info: TaskInfo) -> Callable[[], object]:
    from tune_almen.training.models import load_backbone
    from tune_almen.training.pooling import pooling_scorer
    from tune_almen.training.tokenizer import load_tokenizer

    scorer = pooling_scorer(load_backbone(SMALL_BACKBONE, outputs=1, seed=0), "cpu", "fast")
    tokenizer, some = load_tokenizer(SMALL_BACKBONE), rows.take(np.arange(ENCODED_ROWS))
    return lambda: scorer.outputs(tokenize(some, info, tokenizer).read(Windowing(128, windows=1000)))


WORK = {
    f"fit both n-gram models to {FITTED_ROWS} texts": fitting_ngrams,
    f"encode all of {ENCODED_ROWS} texts": encoding,
}


def cost(name: str, table: pd.DataFrame) -> str:
    """The memory is what the work adds to the peak of a fresh process."""
    labels, classes = pd.factorize(table["label"])
    info = TaskInfo("custom", "classification", tuple(classes), "accuracy", text_columns=("text",))
    work = WORK[name](Split(list(map(str, table.index)), [(text,) for text in table["text"]], None, labels), info)
    before, began = peak_bytes(), time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.1f} s, {(peak_bytes() - before) / 1e6:.0f} MB"


def costs_by_length(data: Path, lengths: list[int]) -> TextTable:
    tables = {words: LONG_SETS["anywhere"](data, words)["train"][:FITTED_ROWS] for words in lengths}
    rows = []
    # A process that is spawned would inherit this one's peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for name in WORK:
            cells = {f"{words:,} words": pool.submit(cost, name, table).result() for words, table in tables.items()}
            rows.append({"work": name, **cells})
    return TextTable("Time and memory by the length of a text", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--sets", nargs="*", choices=LONG_SETS, default=["late"], help="each takes the budget")
    parser.add_argument("--time-budget", default="3m")
    parser.add_argument("--lengths", nargs="*", type=int, default=[500, 5000], help="in words, for time and memory")
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the files and the runs")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            splits = LONG_SETS[name](options.data, WORDS)
            ours = our_score(splits, options.time_budget, (options.keep or Path(scratch)) / name)
            sizes = " / ".join(str(len(each)) for each in splits.values())
            rows.append({"set": name, "train / test": sizes, **ours, **tf_idf_scores(splits)})
    if rows:
        print(TextTable(f"Test accuracy on documents of {WORDS} words", rows).text(), flush=True)
    if options.lengths:
        print(costs_by_length(options.data, options.lengths).text())


if __name__ == "__main__":
    main()
