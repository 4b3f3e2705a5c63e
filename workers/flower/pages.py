"""Our pages inside Flower. Add one to `ROUTES`: `BaseHandler` and `@web.authenticated` give it Flower's sign-in."""

import ast
from pathlib import Path
from typing import Any

import flower.urls
from flower.views.tasks import TASK_COLUMNS, TasksDataTable, TasksView
from tornado.web import url

TEMPLATES = Path(__file__).parent / "templates"


class TaskList(TasksView):  # type: ignore[misc]
    def render(self, template: str, **values: Any) -> None:
        super().render(str(TEMPLATES / template), **values)


class TaskRows(TasksDataTable):  # type: ignore[misc]
    def write(self, chunk: Any) -> None:
        if isinstance(chunk, dict):
            for row in chunk["data"]:
                row.update(_subject(row.get("kwargs")), result=_unquoted(row.get("result")))
        super().write(chunk)


ROUTES = [url(r"/tasks", TaskList, name="tasks"), url(r"/tasks/datatable", TaskRows)]


def mount() -> None:
    TASK_COLUMNS.update(app="App", reason="Reason", result="Progress and outcome", name="Task", uuid="Details")
    ours = {route.regex.pattern for route in ROUTES}
    theirs = [route for route in flower.urls.handlers if not isinstance(route, url) or route.regex.pattern not in ours]
    flower.urls.handlers[:] = [*ROUTES, *theirs]


def _subject(kwargs: str | None) -> dict[str, str]:
    values = _literal(kwargs)
    if not isinstance(values, dict):  # Celery cut it short.
        return {"app": kwargs or "", "reason": ""}
    return {name: str(values.get(name) or "") for name in ("app", "reason")}


def _unquoted(result: str | None) -> str:
    """A return value arrives as its repr, and progress as it was written."""
    value = _literal(result)
    return value if isinstance(value, str) else "" if result in (None, "None") else str(result)


def _literal(text: str | None) -> object:
    try:
        return ast.literal_eval(text or "")
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
