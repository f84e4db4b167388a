import numpy as np

from ensemble.kinds.label_errors import class_error_scores


def test_of_two_equally_unlikely_labels_the_one_from_an_unrelated_class_is_doubted_more():
    usual = [[0.6, 0.4, 0.0], [0.4, 0.6, 0.0], [0.0, 0.0, 1.0]] * 20
    probabilities, labels = np.array([*usual, *[[0.98, 0.01, 0.01]] * 2]), np.array([0, 1, 2] * 20 + [1, 2])
    assert np.argsort(-class_error_scores(probabilities, labels))[:2].tolist() == [61, 60]
