from dataclasses import replace

import pytest

from fusion_core.datasets.cross_fitting import (
    create_training_plan,
    cross_fit,
    select_early_stopping_shots,
)
from fusion_core.errors import DataError
from fusion_core.parallel import map_threaded
from tests.support.linear_task import create_memory_dataset, simulate_shot


def create_dataset(shot_count, previous=None, first_shot=1, **split):
    shots = [simulate_shot(number, 40) for number in range(first_shot, shot_count + 1)]
    return create_memory_dataset(shots, previous, **split)


def test_each_development_shot_is_held_out_once():
    dataset = create_dataset(60)
    plan = create_training_plan(dataset)
    development_shots = dataset.list_shots("train", "validation")
    assert list(plan.training_shots) == development_shots
    assert sorted(shot for fold in plan.folds for shot in fold.held_out_shots) == development_shots
    assert len(plan.folds) == 5
    for fold in plan.folds:
        assert sorted(fold.training_shots + fold.held_out_shots) == development_shots


def test_folds_are_stable_when_shots_arrive_and_leave():
    dataset = create_dataset(60)
    before = create_training_plan(dataset).fold_indices
    after = create_training_plan(create_dataset(90, dataset, first_shot=20)).fold_indices
    assert {shot: fold for shot, fold in before.items() if shot >= 20}.items() <= after.items()


def test_plentiful_shots_need_one_fold():
    dataset = create_dataset(150)
    plan = create_training_plan(dataset, min_validation_shot_count=25)
    assert [list(fold.held_out_shots) for fold in plan.folds] == [dataset.list_shots("validation")]
    assert list(plan.training_shots) == dataset.list_shots("train", "validation")


def test_listed_validation_shots_are_never_fitted_on():
    listed_shots = (1, 2, 3, 4, 5, 6)
    plan = create_training_plan(create_dataset(60, validation_shots=listed_shots))
    assert plan.folds[-1].held_out_shots == listed_shots
    for shots in (plan.training_shots, *(fold.training_shots for fold in plan.folds)):
        assert not set(shots) & set(listed_shots)


def test_chronological_folds_are_fitted_on_earlier_shots():
    dataset = create_dataset(190, create_dataset(100, method="chronological"))
    plan = create_training_plan(dataset)
    assert len(plan.folds) > 1
    assert 100 < max(plan.training_shots) < min(dataset.list_shots("test"))
    for fold in plan.folds:
        assert max(fold.training_shots) < min(fold.held_out_shots)


def test_adopted_shots_only_train():
    dataset = create_dataset(60)
    adopted_shots = set(dataset.list_shots("train")[:10])
    shards = {
        shot: shard.model_copy(update={"is_adopted": shot in adopted_shots})
        for shot, shard in dataset.index.shards.items()
    }
    dataset = replace(dataset, index=dataset.index.model_copy(update={"shards": shards}))
    plan = create_training_plan(dataset)
    assert not adopted_shots & set(plan.held_out_shots)
    assert all(adopted_shots <= set(fold.training_shots) for fold in plan.folds)
    fitting_shots, stopping_shots = select_early_stopping_shots(dataset, plan.training_shots)
    assert adopted_shots <= set(fitting_shots)
    assert stopping_shots
    assert sorted(fitting_shots + stopping_shots) == list(plan.training_shots)


def test_parallel_cross_fitting_keeps_the_order_of_folds():
    folds = create_training_plan(create_dataset(60)).folds
    assert cross_fit(lambda fold: fold.index, folds, map_threaded) == [0, 1, 2, 3, 4]


def test_development_view_refuses_test_shots_and_records_the_others():
    dataset = create_dataset(30)
    view = dataset.exclude_test_shots()
    test_shot = dataset.list_shots("test")[0]
    with pytest.raises(DataError, match="is a test shot"):
        view.read_native_shot(test_shot)
    assert test_shot not in view.index.shards
    assert view.read_shots == {view[dataset.list_shots("train")[0]].number}
