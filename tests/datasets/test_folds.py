from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sed.datasets.folds import CLASSIFICATION_SCHEME, DETECTION_SCHEME, assign_folds
from tests.datasets.builders import (
    load,
    write_directories,
)

TEST_FOLDS = {7, 8}


def create_strata(label, count):
    return {f"{label}/{index}": [label] for index in range(count)}


@given(st.text(min_size=1), st.integers(1, 40))
def test_a_class_covers_the_required_folds(label, count):
    folds = Counter(assign_folds(create_strata(label, count), DETECTION_SCHEME).values())
    test_count = folds[7] + folds[8]
    assert all([folds[4], folds[3], test_count, folds[2]][:count]) and test_count <= (count + 2) // 3
    classification_folds = set(assign_folds(create_strata(label, count), CLASSIFICATION_SCHEME).values())
    assert classification_folds == set(range(1, min(count, 5) + 1))


@given(st.dictionaries(st.text(), st.sets(st.sampled_from("abcd")), max_size=30), st.randoms(use_true_random=False))
def test_multi_label_folds_ignore_order_and_train_on_every_class(strata, random):
    folds = assign_folds(strata, DETECTION_SCHEME)
    assert assign_folds(dict(random.sample(list(strata.items()), len(strata))), DETECTION_SCHEME) == folds
    assert {label for group in strata if folds[group] == 4 for label in strata[group]} == set().union(*strata.values())


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([DETECTION_SCHEME, CLASSIFICATION_SCHEME]))
def test_adding_a_class_moves_no_group(old_count, new_count, scheme):
    strata = create_strata("dog", old_count)
    assert (
        assign_folds(strata, scheme).items() <= assign_folds(strata | create_strata("cat", new_count), scheme).items()
    )


def measure_moves(scheme, old_count, new_count, class_count=100):
    """Return the fractions of groups that change their fold, and that enter or leave `TEST_FOLDS`."""
    before, after = (
        assign_folds(
            {f"{label}/{index}": [str(label)] for label in range(class_count) for index in range(count)}, scheme
        )
        for count in (old_count, new_count)
    )
    moved = [group for group in before if before[group] != after[group]]
    crossed = [group for group in moved if (before[group] in TEST_FOLDS) != (after[group] in TEST_FOLDS)]
    return len(moved) / len(before), len(crossed) / len(before)


@pytest.mark.parametrize(
    ("old_count", "new_count", "max_moved", "max_crossed"),
    [(5, 6, 0.25, 0.1), (12, 13, 0.03, 0.015), (12, 24, 0.07, 0.025), (30, 60, 0.005, 0.003)],
)
def test_few_groups_move_as_classes_grow(old_count, new_count, max_moved, max_crossed):
    moved, crossed = measure_moves(DETECTION_SCHEME, old_count, new_count)
    assert moved <= max_moved and crossed <= max_crossed
    assert measure_moves(CLASSIFICATION_SCHEME, old_count, new_count)[0] <= max_moved


def test_both_tasks_hold_out_the_same_fifth_of_a_large_class():
    strata = create_strata("dog", 2000)
    test_groups = {group for group, fold in assign_folds(strata, DETECTION_SCHEME).items() if fold in TEST_FOLDS}
    assert test_groups == {group for group, fold in assign_folds(strata, CLASSIFICATION_SCHEME).items() if fold == 5}
    assert len(test_groups) == pytest.approx(400, abs=50)


def test_the_assignment_is_the_same_in_every_release():
    assert list(assign_folds(create_strata("dog", 12), DETECTION_SCHEME).values()) == [
        5,
        8,
        6,
        4,
        3,
        4,
        2,
        2,
        3,
        5,
        4,
        3,
    ]


@pytest.mark.parametrize("count", [3, 5, 12])
def test_small_data_sets_have_every_class_in_validation_and_test(tmp_path, count):
    dataset = load(write_directories(tmp_path, "cat", "dog", "general", count=count))
    for label in ("cat", "dog", "general"):
        folds = {recording.fold for recording in dataset.recordings if recording.label == label}
        assert folds >= ({3, 4} if count == 3 else {2, 3, 4}) and folds & set(dataset.test_folds)


def test_negatives_are_only_in_training_folds_that_have_events(tmp_path):
    dataset = load(write_directories(write_directories(tmp_path, "dog"), "general", count=20))
    assert dataset.train_folds == [3, 4]


@pytest.mark.parametrize("task", ["detection", "classification"])
def test_folds_survive_a_new_class_and_another_root(tmp_path, task):
    before = load(write_directories(tmp_path / "one", "cat", "dog", count=6), task)
    after = load(write_directories(tmp_path / "two", "ant", "cat", "dog", count=6), task)
    assert {(item.name, item.fold) for item in before.recordings} < {
        (item.name, item.fold) for item in after.recordings
    }
