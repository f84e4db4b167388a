"""Fitting a run's quick members, and storing them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from almen_runtime.features.head import FeatureHead
from almen_runtime.features.values import values_of
from almen_runtime.features.written import text_alone
from almen_runtime.readout.lines import flat_labels, lines_of
from almen_runtime.rows.split import Split
from tune_almen.kinds import kind_of, metric_of
from tune_almen.quick.encoder import PENALTIES, FrozenEncoder
from tune_almen.quick.features import beside, save_head, taken_apart
from tune_almen.quick.fitting import LinearFitter, learning_order, within_memory
from tune_almen.quick.learning_curve import learning_curve
from tune_almen.quick.ngrams import (
    IN_PASSAGES,
    WHOLE_TEXT,
    affords_letters,
    ngram_features,
    ngram_penalties,
    rows_in_memory,
)
from tune_almen.quick.refit_gain import refit_gain
from tune_almen.quick.row_vectors import save_row_vectors
from tune_almen.quick.shuffling import shuffling_losses
from tune_almen.quick.trees import TreeFitter, can_have_trees, dev_logits, trees_name
from tune_almen.quick.vocabulary import least_groups, vocabulary_of
from tune_almen.store.members import NGRAMS, PASSAGES, PROBE, WITH_TREES, Logits, Member, MemberInfo
from tune_almen.store.run import Run
from tune_almen.store.writer import copy_checkpoint, new_member
from tune_almen.task import Task
from tune_almen.training.checkpoints import os_errors
from tune_almen.training.linear import Features

NGRAM_SETTINGS = {NGRAMS: WHOLE_TEXT, PASSAGES: IN_PASSAGES}
"""By the member's name."""
DEPTH_ROWS = 1000
"""A probe's depth is chosen on so many train rows."""


def _learns_from_dev(task: Task, refit: bool) -> bool:
    """Fitting again costs a linear model next to nothing, so it takes back the rows that were held out of train."""
    return refit or task.dev_is_held_out


def has_member(run: Run, task: Task, refit: bool, name: str, kind: str) -> bool:
    members = [run.member(name, kind)]
    if can_have_trees(task):
        members.append(run.member(trees_name(name), WITH_TREES[kind]))
    needs_dev = _learns_from_dev(task, refit)
    return all(each is not None and (each.info.learnt_from_dev or not needs_dev) for each in members)


@dataclass(frozen=True, eq=False)
class QuickMembers:
    run: Run
    task: Task
    refit: bool
    keep_weights: bool
    place: Path
    """The folder in which they are written."""

    @property
    def learn_from_dev(self) -> bool:
        return _learns_from_dev(self.task, self.refit)

    def _rows(self, count: int | None) -> np.ndarray:
        """With folds every row needs its logits, so all are used."""
        order = learning_order(self.task)
        return within_memory(self.task, order[:count]) if self.task.folds is None else order

    def ngrams(self, count: int | None, name: str = NGRAMS) -> list[Member]:
        """`count` limits the train rows."""
        info, rows, setting = self.task.info, self._rows(count), NGRAM_SETTINGS[name]
        if self.task.folds is None:
            rows = rows[: rows_in_memory(text_alone(info.features, self.task.train.take(rows)))]
        train = text_alone(info.features, self.task.train.take(rows))
        least = least_groups(train, info)
        vocabulary = vocabulary_of(train, info, least, letters=name == NGRAMS and affords_letters(self.task.train))

        def features_of(split: Split) -> Features:
            return ngram_features(vocabulary, text_alone(info.features, split), info, setting)

        def save(member: Member) -> None:
            with os_errors(member.vocabulary_file):
                save_file(vars(vocabulary), member.vocabulary_file)

        features = features_of(train)
        return self._fit(
            LinearFitter(self.task, ngram_penalties(self.task)),
            features,
            rows,
            lambda split: features_of(self.task.splits[split]),
            save,
            cheap_vectors=features_of,
            name=name,
            kind=NGRAMS,
            backbone="",
            setting=setting | {"least_groups": least},
            share_read=1.0,
            flops_per_row=2 * features.values.size / len(rows) * kind_of(info).head(info).outputs,
        )

    def probe(self, encoder: FrozenEncoder, name: str, count: int) -> list[Member]:
        rows, backbone = self._rows(min(count, encoder.most_rows)), encoder.backbone
        depth, _ = encoder.best_depth(min(DEPTH_ROWS, len(rows)))
        encoder.choose_pooling(min(DEPTH_ROWS, len(rows)), depth)
        train = encoder.first_rows(len(rows))

        def save(member: Member) -> None:
            copy_checkpoint(backbone.folder, member.encoder_folder)
            save_row_vectors(member, self.task, rows, train, encoder.all_rows)
            if member.info.kind == PROBE:
                encoder.vectors.save(member.known_vectors_file)

        return self._fit(
            LinearFitter(self.task, PENALTIES),
            encoder.inputs(train, depth),
            rows,
            lambda split: encoder.inputs(encoder.all_rows(split), depth),
            save,
            name=name,
            kind=PROBE,
            backbone=backbone.name,
            setting=encoder.setting | {"depth": depth},
            share_read=encoder.share_read,
            flops_per_row=backbone.flops_per_token * encoder.tokens_a_row,
        )

    def _fit(
        self,
        fitter: LinearFitter,
        train: Features,
        rows: np.ndarray,
        features_of: Callable[[str], Features],
        save_features: Callable[[Member], None],
        setting: dict[str, Any],
        cheap_vectors: Callable[[Split], Features] | None = None,
        **identity: Any,
    ) -> list[Member]:
        """The linear member, and with features that of trees. `cheap_vectors` lets it measure what each adds."""
        task, labels = self.task, self.task.train.known_labels[rows]
        train, dev = beside(train, task.train.take(rows), task.info), None
        if task.folds is not None:
            validated = fitter.in_folds(train, rows, task.folds[rows])
            model, on_dev = fitter.refit(train, labels, validated), validated.logits[lines_of(labels, np.argsort(rows))]
        else:
            dev = beside(features_of("dev"), task.dev, task.info)
            validated = fitter.on_dev(train, rows, dev)
            model, on_dev = validated.model, validated.logits
            if self.learn_from_dev:
                model = fitter.refit(train.joined(dev), np.concatenate([labels, task.dev.known_labels]), validated)
        if self.learn_from_dev:
            identity["refit_gain"] = refit_gain(task, fitter, validated, train, rows, dev)
        curve = learning_curve(task, fitter, validated, train, rows, dev)
        setting = {**setting, "rows": len(rows), "penalty": validated.penalty}
        model, head = taken_apart(model, train, task.info) if task.info.features else (model, None)
        on_test = None if task.test is None else fitter.logits(model, features_of("test"))

        def save(member: Member) -> None:
            model.save(member.linear_file)
            save_features(member)

        members = [self._store(on_dev, on_test, head, save, setting=setting, learning_curve=curve, **identity)]
        if head is not None and can_have_trees(task):
            trees = TreeFitter(task, fitter, validated, train, rows, dev)
            identity |= {"name": trees_name(identity["name"]), "kind": WITH_TREES[identity["kind"]]}
            identity["flops_per_row"] += trees.steps_a_row
            if cheap_vectors is not None:
                identity["shuffling_losses"] = shuffling_losses(task, trees.held_out, fitter, cheap_vectors)
            head, setting = (
                replace(head, trees=trees.final_trees(self.learn_from_dev)),
                setting | {"rounds": trees.rounds},
            )
            members.append(self._store(dev_logits(trees.held_out), on_test, head, save, setting=setting, **identity))
        return members

    def _store(
        self,
        on_dev: np.ndarray,
        on_test: np.ndarray | None,
        head: FeatureHead | None,
        save: Callable[[Member], None],
        **identity: Any,
    ) -> Member:
        """`on_test` are the logits of the text, to which the `head` is still to be added."""
        task = self.task
        scored, right = on_dev[task.scored_lines], flat_labels(task.dev.known_labels)[task.scored_lines]
        info = MemberInfo(
            seed=0,
            trial="",
            step=0,
            dev_score=metric_of(task.info).score(scored, right, task.info.positive),
            dev_loss=kind_of(task.info).dev_loss(scored, right),
            task=task.info,
            fingerprints=self.run.record["fingerprints"],
            learnt_from_dev=self.learn_from_dev,
            **identity,
        )
        with new_member(self.run, info, self.place / info.name) as member:
            member.write_logits("dev", Logits.of(task.dev, task.info, on_dev))
            if task.test is not None and on_test is not None:
                on_test = head.logits(on_test, values_of(head.features, task.test)) if head else on_test
                member.write_logits("test", Logits.of(task.test, task.info, on_test))
            if self.keep_weights:
                member.model_folder.mkdir()
                save(member)
                if head is not None:
                    save_head(head, member)
        return Member(self.place / info.name, info)
