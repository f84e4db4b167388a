"""Tags in each scheme, spans in each shape and unit, and entities that are kept to the character."""

import json
from dataclasses import replace

import numpy as np
import pytest

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.decoding import best_valid_tags
from almen_runtime.answers.forms import EntityForm
from almen_runtime.errors import InputError
from almen_runtime.prediction.inputs import read_inputs
from almen_runtime.readout.words import SharedTokenOutputs, words_of
from almen_runtime.text.words import entities_of, type_names
from ensemble.scoring.labelled import read_labelled
from search_spaces.schema import Data
from tests.tune_almen.data.test_annotation_tools import lines
from tests.tune_almen.data.test_other_kinds import RIGHT, SPANS, TAGS, TEXT, TOKENS, conll, objects, values
from tune_almen.data.loading import load_task
from tune_almen.kinds import kind_of
from tune_almen.kinds.entity_scores import entity_f1

NAMES = [("Ada King", "PER"), ("Bo", "PER"), ("New York", "LOC")]


def held(task, split):
    """For each row, the text and the type of each entity."""
    types, rows = type_names(task.info.labels), []
    for (text,), words, tags in zip(split.texts, words_of(split), split.labels, strict=True):
        found = zip(*entities_of(tags, len(types)), strict=True)
        rows.append([(text[words[first, 0] : words[stop - 1, 1]], types[label]) for first, stop, label in found])
    return rows


@pytest.fixture
def entities(load, write):
    def entities(rows, **flags):
        path = write(rows if isinstance(rows, str) else lines(rows), "a.json")
        task = load(train=path, dev=path, **flags)
        return held(task, task.train)

    return entities


def marked(before, name, after):
    return {"text": before + name + after, "label": [[len(before), len(before + name), "LOC"]]}


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER E-PER S-PER O B-LOC M-LOC O O O",
        "B_PER E_PER W_PER O B_LOC E_LOC O O O",
        "PER-B PER-I PER-B O LOC-B LOC-I O O O",
        "PER_B PER_E PER_S O LOC_B LOC_E O O O",
        "b-PER i-PER b-PER o b-LOC i-LOC o o o",
        "I-PER E-PER I-PER O I-LOC I-LOC O O O",
        "B-PER I-PER B-PER 0 B-LOC I-LOC 0 0 0",
        "B.PER I.PER B.PER O B.LOC I.LOC O O O",
        "BPER IPER BPER O BLOC ILOC O O O",
        "Begin-PER Inside-PER Begin-PER O Begin-LOC Inside-LOC O O O",
    ],
)
def test_each_scheme_of_tags(load, write, tags):
    assert values(load, write(conll(tags), "a.conll")) == ("tagging", [RIGHT] * 3)


@pytest.mark.parametrize("tags", ["b-per i-per b-per o b-loc i-loc o o o", "PER-B PER-I PER-B O LOC-B LOC-I O O O"])
def test_other_schemes_are_recognised_without_a_suffix(load, write, tags):
    assert [tag.upper() for tag in values(load, write(conll(tags), "a.txt"))[1][0]] == RIGHT


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("B-PER I-PER B-PER O B-LOC|B-ORG I-LOC O O O", "several tags"),
        ("B-PER I-PER B-PER O B-LOC+B-ORG I-LOC O O O", "several tags"),
        ("B-PER I-PER B-PER O B-LOC X-LOC O O O", "'X-LOC', which fits no known scheme"),
        ("F-PER N-PER F-PER O F-LOC N-LOC O O O", "'F-PER', which fits no known scheme"),
        ("PER[1] PER[1] PER[2] O LOC[3] LOC[3] O O O", "fits no known scheme"),
        ("1 2 1 0 3 4 0 0 0", "--tag-names"),
    ],
)
def test_other_tags_are_refused(load, write, tags, message):
    with pytest.raises(InputError, match=f"sentence at line 1 .*{message}"):
        load(train=write(conll(tags), "a.conll"))


def test_bare_types_that_look_prefixed_stay_types(load, write):
    path = write(conll("name name O O e-mail O MISC O O"), "a.conll")
    assert values(load, path)[1][0][:7] == ["B-name", "I-name", "O", "O", "B-e-mail", "O", "B-MISC"]


def test_a_row_with_an_unknown_tag_is_left_out(load, write, said):
    path = write(conll(TAGS["iob2"]) + conll("B-PER I-PER - O - - O O O"), "a.txt")
    assert values(load, path) == ("tagging", [RIGHT] * 3)
    assert any("left out 3 rows" in line for line in said)


def test_a_flag_names_numbered_tags(load, write):
    path = write(lines([{"tokens": TOKENS, "ner_tags": [1, 2, 1, 0, 3, 4, 0, 0, 0]}] * 3), "a.jsonl")
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    assert values(load, path, tag_names=names)[1] == [RIGHT] * 3
    by_numpy = write([["tokens", "ner_tags"], *[[np.array(TOKENS), np.array([1, 2, 1, 0, 3, 4, 0, 0, 0])]] * 3])
    assert values(load, by_numpy, tag_names=names)[1] == [RIGHT] * 3
    with pytest.raises(InputError, match="has the tag 4, and --tag-names names only 0 to 3"):
        load(train=path, tag_names=names[:4])


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
def test_a_treebank_gives_its_forms_and_parts_of_speech(load, write, name):
    words = ["1 We PRON", "2-3 can't _", "2 ca AUX", "3 n't PART", "3.1 go VERB", "4 # SYM", "5 # SYM"]
    rows = [
        "\t".join([at, form, "_", tag, tag[0], "Case=Nom|Number=Sing", "0", "dep", "_", "_"])
        for at, form, tag in map(str.split, words)
    ]
    path = write(("# newdoc\n# newpar\n# text = We can't, I\n" + "\n".join(rows) + "\n\n") * 3, name)
    task = load(train=path, dev=path)
    assert held(task, task.train)[2] == [("We", "PRON"), ("ca", "AUX"), ("n't", "PART"), ("#", "SYM"), ("#", "SYM")]
    assert values(load, path, label="column_5")[1][0] == ["B-Case=Nom|Number=Sing"] * 5


SHAPES = {
    "pair": {"entities": [{"offsets": [a, b], "label": c} for a, b, c in SPANS]},
    "nested pair": {"entities": [{"text": [TEXT[a:b]], "offsets": [[a, b]], "type": c} for a, b, c in SPANS]},
    "camel case": {"mentions": objects("BeginOffset", "EndOffset", "Type")},
    "length": {"marks": [{"offset": a, "length": b - a, "category": c} for a, b, c in SPANS]},
    "inner object": {"ner": [{"type": "labels", "value": {"start": a, "end": b, "labels": [c]}} for a, b, c in SPANS]},
    "words beside the type": {"ents": [{"entity": TEXT[a:b], "type": c, "from": a, "to": b} for a, b, c in SPANS]},
    "strings": {"label": [[str(a), str(b), c] for a, b, c in SPANS]},
    "type first": {"label": [[c, a, b] for a, b, c in SPANS]},
    "pair and type": {"label": [[[a, b], c] for a, b, c in SPANS]},
    "quote first": {"label": [[TEXT[a:b], a, b, c] for a, b, c in SPANS]},
    "quote last": {"label": [[a, b, c, TEXT[a:b]] for a, b, c in SPANS]},
    "parallel lists": {"spans": dict(zip(("start", "end", "label"), zip(*SPANS, strict=True), strict=True))},
    "tokens counted": {"tokens": TOKENS, "entities": [[0, 2, "PER"], [2, 3, "PER"], [4, 6, "LOC"]]},
    "slipped": {
        "label": [{"start": a + a // 9, "end": b + a // 9, "label": c, "text": TEXT[a:b]} for a, b, c in SPANS]
    },
    "end included": {"label": [{"start": a, "end": b - 1, "label": c, "text": TEXT[a:b]} for a, b, c in SPANS]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_spans_are_known_by_their_structure(entities, shape):
    assert entities([{"text": TEXT, **SHAPES[shape]}] * 3) == [NAMES] * 3


def test_a_broken_first_span_is_refused_and_a_type_may_be_spelt_in_two_ways(entities):
    rows = [{"text": TEXT, "label": [[18, 26, name]]} for name in ("big city", "big city", "Big_City")]
    assert entities(rows) == [[("New York", "big city")]] * 3
    with pytest.raises(InputError, match=r"line 1 .* no list of spans"):
        entities([{"text": TEXT, "label": [[None, 26, "big city"]]}, *rows])


def test_pairs_inside_an_object(entities):
    document = {"classes": ["PER", "LOC"], "annotations": [[TEXT, {"entities": SPANS}], None] * 2}
    assert entities(json.dumps(document)) == [NAMES] * 2


@pytest.mark.parametrize(("encoding", "size"), [("utf-16-le", 2), ("utf-8", 1), ("utf-32-le", 4)])
@pytest.mark.parametrize(
    ("before", "name", "after"), [("we saw ", "Lyon", " in the rain"), ("我们去", "北京", "看朋友和家人们吧")]
)
def test_offsets_in_any_unit_land_on_their_words(entities, encoding, size, before, name, after):
    def row(prefix):
        start, stop = (len(each.encode(encoding)) // size for each in (prefix + before, prefix + before + name))
        return {"text": prefix + before + name + after, "label": [[start, stop, "LOC"]]}

    assert entities([row(""), row("🚲"), row("🚲🚲 ")]) == [[(name, "LOC")]] * 3


@pytest.mark.parametrize(
    ("spans", "unit"),
    [([[a, b - 1, c] for a, b, c in SPANS], "inclusive"), ([[0, 2, "PER"], [2, 3, "PER"], [4, 6, "LOC"]], "words")],
)
def test_offsets_that_could_be_meant_either_way_need_the_flag(entities, spans, unit):
    rows = [{"text": TEXT, "label": spans}] * 3
    with pytest.raises(InputError, match=f"--offsets characters, and else --offsets {unit}"):
        entities(rows)
    assert entities(rows, offsets=unit) == [NAMES] * 3


def test_of_spans_that_overlap_the_longer_is_kept(entities, said):
    assert entities([{"text": TEXT, "label": [*SPANS, [22, 26, "PER"], [0, 3, "LOC"]]}] * 2) == [NAMES] * 2
    assert any("leaves out 4 spans (first: line 1)" in line for line in said)


SCRIPTS = {
    "Thai": ("เขาอยู่ที่", ["ลำปาง", "น่าน", "ตรัง"], "มานานแล้ว"),
    "Korean": ("그는 오늘 ", ["대구", "광주", "춘천"], "로 떠났다."),
    "Arabic": ("سافر ل", ["دمشق", "بيروت", "عمان"], " أمس"),
    "Finnish": ("Asun ", ["Oulu", "Pori", "Vaasa"], "ssa nyt."),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_spans_are_kept_to_the_character_from_the_file_to_the_answer(load, write, script):
    before, names, after = SCRIPTS[script]
    train = write(lines([marked(before, name, after) for name in names[:2]] * 5), "a.jsonl")
    task = load(train=train, dev=train, test=write(lines([marked(before, names[2], after)]), "b.jsonl"))
    assert held(task, task.train)[:2] + held(task, task.test) == [[(name, "LOC")] for name in names]
    rows, tags = read_inputs([before + names[2] + after], task.info)[1], task.test.labels[0]
    answers = Answers(predictions=tags, log_probabilities=np.zeros((len(tags), 3)))
    ((span,),) = EntityForm().columns(task.info, rows.ids, answers, rows)["prediction"]
    assert (span["start"], span["text"]) == (len(before), names[2])


def test_a_rare_bound_inside_a_word_cuts_only_there_and_one_in_test_counts_as_missed(load, write, said):
    rows = [marked(f"Day {n} in ", "Lyon", " was wet") for n in range(30)] + [marked("A ", "Paris", "ian cafe")]
    test = [marked("", "Berlin", "ers came"), marked("To ", "Lyon", " then")]
    task = load(train=(path := write(lines(rows), "a.jsonl")), dev=path, test=write(lines(test), "b.jsonl"))
    assert task.info.word_cuts == ("is|ia",) and held(task, task.train)[-1] == [("Paris", "LOC")]
    whole_words = np.array([1, 0, 0, 1, 0])
    assert entity_f1(whole_words, np.concatenate(task.test.labels), 1) == 0.5
    assert any("1 span with a bound inside a word" in line and "missed" in line for line in said)


def test_a_run_without_word_cuts_keeps_its_whole_words(load, write):
    path = write(lines([marked("그는 ", "대구", "로 떠났다")] * 3), "a.jsonl")
    stored = replace(load(train=path, dev=path).info, word_cuts=None, kept_labels=None)
    task = load_task(
        None, Data(train=path, dev=path, test=path), stored=stored, checks_leaks=False, notify=lambda _: None
    )
    assert task.info.to_json() == stored.to_json()
    assert kind_of(stored).label_values(stored, task.test.labels)[0] == ["O", "B-LOC", "O"]
    assert len(next(words_of(read_inputs(path, stored)[1]))) == 3
    scored = read_labelled(path, stored, lambda _: None).rows
    assert scored.word_cuts is None and entity_f1(task.test.labels[0], scored.labels[0], 1) == 0


def test_words_that_share_a_token_stay_one_entity():
    opening = [-9.0, 0.1, 0.0]
    logits = SharedTokenOutputs.logits(np.array([[5, 0, 0], opening, opening, [-9, 0.3, 0]]), np.array([4]))
    assert best_valid_tags(logits).tolist() == [0, 1, 2, 1]


def test_annotators_who_agree_in_another_order_are_no_tie(load, write, entities):
    def rows(key, answer):
        return [
            {"id": n, "text": TEXT, key: answer(step), "annotator": step, "annotation_id": 9 * n + step}
            for n in range(3)
            for step in (1, -1)
        ]

    assert entities(rows("label", lambda step: objects("start", "end", "labels")[::step])) == [NAMES] * 3
    path = write(lines(rows("topic", lambda step: {"choices": ["rain", "sun"][::step]})), "b.json")
    assert [sorted(each) for each in values(load, path)[1]] == [["rain", "sun"]] * 3


def test_spans_that_prodigy_asked_about_one_by_one_are_gathered(entities):
    asked = [
        *((span, "accept") for span in objects("start", "end", "label")),
        ({"start": 13, "end": 17, "label": "LOC"}, "reject"),
    ]
    rows = [
        {"text": TEXT, "spans": [span], "answer": answer, "_input_hash": n, "_view_id": "ner"}
        for n in range(2)
        for span, answer in asked
    ]
    assert entities(rows) == [NAMES] * 2


def test_rows_that_nobody_annotated_are_not_learnt_as_empty(entities):
    def rows(is_done, **more):
        return [{"id": n, "text": TEXT, "label": SPANS if is_done(n) else [], **more} for n in range(40)]

    assert entities(rows(lambda n: n % 2, Comments=[])) == [NAMES] * 20
    assert entities(rows(lambda n: n % 2, Comments=[]), keep_labels=["[]"]) == [[], NAMES] * 20
    assert entities(rows(lambda n: n < 25)) == [NAMES] * 25
    assert entities(rows(lambda n: n % 2)) == [[], NAMES] * 20
