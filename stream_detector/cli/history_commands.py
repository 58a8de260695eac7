"""The commands that work on history."""

from cyclopts import App


def register(app: App) -> None:
    pass
