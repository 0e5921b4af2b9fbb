"""Look-up of tasks."""

from sed.tasks.base import Task
from sed.tasks.classification.task import ClassificationTask
from sed.tasks.detection.task import DetectionTask
from sed.training.settings import AnyRecipe

TASKS: tuple[Task, ...] = (DetectionTask(), ClassificationTask())


def get_task(labels: str) -> Task:
    """Return the task whose models have the label type `labels`."""
    return next(task for task in TASKS if labels in task.label_types)


def get_recipe_task(recipe: AnyRecipe) -> Task:
    """Return the task that trains `recipe`."""
    return next(task for task in TASKS if task.name == recipe.task)
