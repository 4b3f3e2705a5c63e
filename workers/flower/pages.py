"""Mounts the fleet pages and our live task list in Flower."""

from pathlib import Path
from typing import Any

import flower.urls
from flower.views.tasks import TASK_COLUMNS, TasksDataTable, TasksView
from tornado.web import url

from workers.flower.fleet import routes
from workers.flower.task_text import subject, unquoted

TEMPLATES = Path(__file__).parent / "templates"


class TaskList(TasksView):  # type: ignore[misc]
    def render(self, template: str, **values: Any) -> None:
        super().render(str(TEMPLATES / template), **values)


class TaskRows(TasksDataTable):  # type: ignore[misc]
    def write(self, chunk: Any) -> None:
        if isinstance(chunk, dict):
            for row in chunk["data"]:
                row.update(subject(row.get("kwargs")), result=unquoted(row.get("result")))
        super().write(chunk)


ROUTES = [*routes.ROUTES, url(r"/tasks", TaskList, name="tasks"), url(r"/tasks/datatable", TaskRows)]


def mount() -> None:
    TASK_COLUMNS.update(app="App", reason="Reason", result="Progress and outcome", name="Task", uuid="Details")
    ours = {route.regex.pattern for route in ROUTES}
    theirs = [route for route in flower.urls.handlers if not isinstance(route, url) or route.regex.pattern not in ours]
    flower.urls.handlers[:] = [*ROUTES, *theirs]
