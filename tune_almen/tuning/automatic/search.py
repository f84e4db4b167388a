"""An automatic search, up to the point where trials run: quick members, scouting, and the lineup to fine-tune."""

import time
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from search_spaces.schema import Space
from tune_almen.command import Notify, duration
from tune_almen.formatting import counted, show_rate
from tune_almen.kinds import kind_of
from tune_almen.quick.fitting import learning_order
from tune_almen.store.files import write_text
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter
from tune_almen.tuning.automatic import rounds
from tune_almen.tuning.automatic.costs import RAY_SECONDS, default_budget
from tune_almen.tuning.automatic.decisions import Decisions, space_toml, with_defaults
from tune_almen.tuning.automatic.shortlist import Candidate, Family
from tune_almen.tuning.automatic.survey import Survey
from tune_almen.tuning.execution.jobs import Timing
from tune_almen.tuning.planning.hardware import fits_in_memory
from tune_almen.tuning.planning.plan import Plan, Planner
from tune_almen.tuning.planning.resume import run_record
from tune_almen.tuning.quick_stage import QuickStage
from tune_almen.tuning.scheduling.budget import Budget
from tune_almen.tuning.scheduling.trial_queue import TrialQueue

_NGRAM_CHARACTERS_A_SECOND = 400_000
_NGRAM_SHARE, _SCOUTING_SHARE = 0.25, 0.2
_NEAR_THE_BEST = 1.3
"""A family whose loss is over this multiple of the best one's gets no more time."""
_LEAST_RESUMED_SECONDS = 60.0
_THREADS = 8


class AutomaticSearch:
    def __init__(self, asked: Space, planner: Planner, earlier: Run | None, began: float, notify: Notify) -> None:
        self._planner, self._task, self._began, self._notify = planner, planner.task, began, notify
        self._writer: RunWriter | None = None
        self._asked, rows = asked, len(self._task.train)
        stored = earlier.record["automatic"] if earlier else None
        self.decisions = Decisions(**stored) if stored else Decisions(0.0)
        self._spent_before = self.decisions.seconds
        budget = asked.search.time_budget or self.decisions.budget or default_budget(rows)
        self.is_over = earlier is not None and earlier.finished and budget <= self.decisions.budget
        if budget > self.decisions.budget:
            self.decisions.budget, self.decisions.lineup = budget, None
            why = (
                "as given"
                if asked.search.time_budget
                else f"which suits {rows:,} train rows. --time-budget sets another"
            )
            self.decisions.reasons.append(f"The budget is {duration(budget)}, {why}.")
        if not stored and self._task.folds is not None and asked.data.folds is None:
            self.decisions.reasons.append(
                f"Use {self._task.fold_count} folds, since a dev split of so few rows would be too noisy to choose by."
            )
        self._seconds = max(budget - self._spent_before, min(budget, _LEAST_RESUMED_SECONDS))
        # One good model needs all the threads that it can use more than it needs rivals.
        at_once = sum(machine.cpus for machine in planner.machines) // (asked.resources.cpus_per_trial or _THREADS)
        resources = {} if planner.gpu else {"max_concurrent": max(1, at_once)}
        self.base = with_defaults(asked, data={"folds": self._task.fold_count}, resources=resources)

    @property
    def budget(self) -> Budget:
        """Downloads put off its end."""
        return Budget(self._began + self._planner.download_seconds, self._seconds, 1, fits_trials=True)

    def plan(self) -> Plan:
        """Of what has been decided so far."""
        return self._planner.plan(self.decisions.space(self.base))

    def decide(self, reason: str) -> None:
        self.decisions.reasons.append(reason)
        if self._writer is not None:
            self._notify(f"Decided   {reason}")
            self.store()

    def store(self, **changes: Any) -> None:
        assert self._writer is not None
        run, decisions = self._writer.run, self.decisions
        decisions.seconds = round(self._spent_before + time.time() - self._began - self._planner.download_seconds, 1)
        self._writer.update(**changes | {"automatic": asdict(decisions)})
        write_text(run.space_file, space_toml(decisions.space(self.base), run.folder))

    def _survey(self) -> Survey:
        survey = Survey(self._planner, self.base, self._asked.candidates, self.decisions, self.decide, self._notify)
        self._policy, self._families = survey.policy, survey.families
        self._usable = survey.usable
        return survey

    def forecast(self) -> Plan:
        """For a dry run: what it would fine-tune if the likeliest family wins, at the speed of a matrix product."""
        self._survey()
        seconds = self._seconds - RAY_SECONDS - 0.3 * self._seconds
        if self.decisions.lineup is None:
            self._choose_lineup(seconds)
            if ranked := self._ranked():
                names = ", ".join(family[0].name for family in ranked)
                self.decide(f"Fit an n-gram model. Then probe {names} on a sample, as time allows, to choose a family.")
            for table in filter(None, (self._table(name, seconds) for name in self._waiting())):
                self.decide(f"If the first of them does best: {self._reason_to_train(table)}")
        return self._planner.plan(self._space_of_lineup(seconds))

    def begin(self, writer: RunWriter, quick: QuickStage) -> Plan:
        """Fit the quick members. Returns a plan with every encoder that the rounds may come to fine-tune."""
        self._writer, self._quick, decisions = writer, quick, self.decisions
        if not decisions.scouted and not decisions.ngram_rows:
            self._limit_ngram_rows()
        self.store()
        quick.fit_all(decisions.space(self.base))
        self._survey()
        if decisions.lineup is None:
            self._scout()
            self.probe(will_tune=True)
            self._choose_lineup(self.budget.seconds_left - RAY_SECONDS)
        quick.free()
        return self._planner.plan(self._space_of_lineup(self.budget.seconds_left))

    def _limit_ngram_rows(self) -> None:
        train = self._task.train.take(learning_order(self._task)[:1000])
        a_row = sum(min(len(text), 2000) for text in chain(*chain(*kind_of(self._task.info).sequences(train)))) / len(
            train
        )
        rows = max(1000, int(_NGRAM_SHARE * self._seconds * _NGRAM_CHARACTERS_A_SECOND / max(1, a_row)))
        if rows < len(self._task.train) and self._task.folds is None:
            self.decisions.ngram_rows = rows
            self.decide(f"Fit the n-gram model to {rows:,} of the train rows, for lack of time.")

    def _scout(self) -> None:
        """Probe the smallest encoder of each family on one sample of train."""
        decisions, policy, spent = self.decisions, self._policy, 0.0
        for family in list(self._families):
            for candidate in family:
                rows = decisions.scouting_rows or policy.scouting_rows(candidate, self._seconds)
                seconds = policy.costs.loading(candidate) + rows * policy.costs.a_row(candidate)
                is_dear = bool(decisions.scouted) and spent + seconds > _SCOUTING_SHARE * self._seconds
                if (
                    candidate.name in decisions.scouted
                    or is_dear
                    or not policy.probe_rows(candidate, self.budget.seconds_left)
                ):
                    break
                if self._usable(candidate):
                    left, encoder = self.budget.seconds_left, self._quick.encoder(candidate.name, decisions.max_length)
                    decisions.scouting_rows, decisions.scouted[candidate.name] = rows, encoder.best_depth(rows)[1].loss
                    policy.costs.observe(candidate, encoder.seconds, encoder.tokens, encoder.tokens_a_row)
                    spent += left - self.budget.seconds_left
                    break
        if ranked := self._ranked():
            losses = ", ".join(f"{name} {loss:.3f}" for name, loss in decisions.scouted.items())
            self.decide(
                f"Favour {ranked[0][0].name}{' and its larger kin' * (len(ranked[0]) > 1)}. The loss of a probe on "
                f"{decisions.scouting_rows:,} train rows, lower being better, was: {losses}."
            )

    def _ranked(self) -> list[Family]:
        """The families that have been scouted and did well, the best first."""
        scouted, families = self.decisions.scouted, [each for each in self._families if each]
        if self._writer is None and not scouted:
            return families
        losses = {each: scouted[each[0].name] for each in families if each[0].name in scouted}
        ranked = sorted(losses, key=losses.__getitem__)
        return [family for family in ranked if losses[family] <= _NEAR_THE_BEST * losses[ranked[0]] + 1e-9]

    def probe(self, *, will_tune: bool) -> None:
        """Make probes for as long as the policy finds one worth its time."""
        decisions, quick, policy = self.decisions, self._quick, self._policy
        while ranked := self._ranked():
            probed = [each["name"] for each in decisions.probes]
            found = policy.next_probe(ranked, self.budget.seconds_left, probed, quick.known_rows(), will_tune=will_tune)
            if found is None:
                return
            candidate, rows = found
            if not self._usable(candidate):
                continue
            encoder = quick.encoder(candidate.name, decisions.max_length)
            if not encoder.tokens:  # So far its speed was a guess.
                encoder.first_rows(min(rows, 64))
                policy.costs.observe(candidate, encoder.seconds, encoder.tokens, encoder.tokens_a_row)
                rows = min(rows, policy.probe_rows(candidate, self.budget.seconds_left + (self.budget.slack or 0), 64))
                if not rows:
                    continue
            decisions.probes.append({"name": candidate.name, "rows": rows, "max_length": encoder.max_length})
            some = (
                f"{rows:,} of the train rows, which is what its time allows" if rows < policy.train_rows else "all rows"
            )
            self.decide(f"Probe {candidate.name} on {some}.")
            quick.probe(candidate.name, rows, encoder.max_length)
            policy.costs.observe(candidate, encoder.seconds, encoder.tokens, encoder.tokens_a_row)

    def _choose_lineup(self, seconds: float) -> None:
        begun, at_once = [table["name"] for table in self.decisions.backbones], self._planner.most_at_once(self.base)
        while True:
            families = [tuple(each for each in family if self._may_train(each, begun)) for family in self._ranked()]
            lineup = self._policy.lineup([each for each in families if each], seconds, at_once)
            if all(map(self._usable, lineup)):
                break
        self.decisions.lineup = [each.name for each in lineup]
        if not lineup and not begun:
            self.decide("Fine-tune nothing, since no usable encoder would train for long enough in the time left.")

    def _may_train(self, candidate: Candidate, begun: list[str]) -> bool:
        # The embeddings of a large vocabulary can have as many weights as the layers.
        weights = 4 * (12 * candidate.layers * candidate.width**2 + 130_000 * candidate.width) * self._task.fold_count
        return candidate.name not in begun and fits_in_memory(self._planner.machines, self._planner.gpu, 5 * weights)

    def _table(self, name: str, seconds: float) -> rounds.Table | None:
        checked = self._planner.checked(name)
        candidate = next(each for each in chain(*self._families) if each.name == name)
        setting = self._policy.setting(candidate, seconds, can_freeze=checked.separate_layers > 1)
        max_length = min(checked.length_limit, self.decisions.max_length or checked.length_limit)
        return setting and {"name": name, "seeds": [1], "max_length": max_length, **setting}

    def _waiting(self) -> list[str]:
        begun = [table["name"] for table in self.decisions.backbones]
        listed = {each.name: each for each in chain(*self._families)}
        names = [name for name in self.decisions.lineup or () if name in listed and name not in begun]
        return [name for name in names if self._usable(listed[name])]

    def _space_of_lineup(self, seconds: float) -> Space:
        tables = [self._table(name, seconds) for name in self._waiting()]
        return self.decisions.space(self.base, [*self.decisions.backbones, *filter(None, tables)])

    def more(self, queue: TrialQueue, timings: dict[str, Timing]) -> TrialQueue | None:
        """The next round: as many trials as run at once."""
        assert self._writer is not None
        tables, seconds = self.decisions.backbones, self.budget.seconds_left - RAY_SECONDS * (not timings)
        rounds.settle_lengths(tables, queue)

        def new_backbones() -> Any:
            for table in filter(None, (self._table(name, seconds) for name in self._waiting())):
                tables.append(table)
                yield self._reason_to_train(table)

        trials = chain(new_backbones(), rounds.further_trials(tables, queue, timings, seconds))
        reasons = list(islice(trials, self._planner.most_at_once(self.base)))
        plan = self.plan()
        self.store(**run_record(plan, self._writer.run))
        for reason in reasons:
            self.decide(reason)
        return TrialQueue(plan.groups, queue.metric, queue.all(), retry=False) if reasons else None

    def _reason_to_train(self, table: rounds.Table) -> str:
        epochs = table["steps"] * table["batch_size"] / self._planner.data.epoch_rows(table["sampling"])
        savings = [f"its lowest {counted(table['frozen_layers'], 'layer')} frozen"] * bool(table["frozen_layers"])
        savings += ["fewer rows of the common class"] * (table["sampling"] == "under")
        saving = f" To save time, it has {' and '.join(savings)}." if savings else ""
        return (
            f"Fine-tune {table['name']}, the largest of its family that fits, at the rate "
            f"{show_rate(table['learning_rate'][0])} for up to {epochs:.0f} epochs, as time allows.{saving}"
        )
