from hypothesis import given
from hypothesis import strategies as st

from reports.short_names import short_names, two_line_names

LONG = "electra-large-discriminator-snli_mnli_fever_anli_R1_R2_R3-{}-and-a-long-tail-nli-seed{}"


def test_names_that_differ_in_the_middle_keep_that_part():
    first, second, third = short_names([LONG.format("v1", 1), LONG.format("v2", 1), "bert"], 36)
    assert ("-v1-" in first, "-v2-" in second, third) == (True, True, "bert")
    assert first.startswith("electra")
    assert first.endswith("seed1")


@given(st.lists(st.text("ab-\n", max_size=30), unique=True, max_size=30))
def test_labels_fit_and_differ(middles):
    names = [LONG.format(middle, 1) for middle in middles]
    labels = short_names(names, 20)
    assert len(set(labels)) == len(names)
    assert all(len(label) <= 20 for label in labels)
    for label in two_line_names(names, 24):
        assert label.count("\n") <= 1
        assert max(map(len, label.split("\n"))) <= 24
